// Package prefetch raises a consumer's throughput on a high-latency link. A client fetches from each broker
// over one connection. A Fetcher intercepts that connection, fetches the offsets that will be asked for next
// over many others, and answers the client with the broker's own batches.
//
// Its requests carry the client's leader epoch, and a committed record never changes within one.
// After any error code the client's next request goes to the broker itself. So the client alone
// deals with new leaders, truncation, offsets out of range and preferred replicas.
package prefetch

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source/kafka"
	"chunkline/source/retry"
)

const (
	// requestTimeout lets a batch of 1 MiB cross a link of 256 kbit/s.
	requestTimeout = time.Minute
	// keepUnwanted is how long the batches of a partition that is paused or revoked are kept.
	keepUnwanted = 10 * time.Second
)

// Config is a Fetcher's settings.
type Config struct {
	Options     []kgo.Opt // how to reach the brokers
	Memory      int64     // for batches, fetched or in flight
	Connections int       // to each broker; 0 adapts to the link
	RoundTrip   time.Duration
	Log         *slog.Logger
}

// Fetcher fetches ahead of one client.
type Fetcher struct {
	cfg     Config
	ctx     context.Context
	cancel  func()
	running sync.WaitGroup

	mu      sync.Mutex // guards all that the brokers hold
	brokers map[string]*broker
}

// New returns a Fetcher that works until it is closed.
func New(cfg Config) (*Fetcher, error) {
	cfg.Options = append(slices.Clip(cfg.Options), kgo.DisableClientMetrics(), kgo.RequestTimeoutOverhead(requestTimeout))
	model, err := kgo.NewClient(cfg.Options...)
	if err != nil {
		return nil, err
	}
	defer model.Close()
	ctx, cancel := context.WithCancel(context.Background())
	limited, err := kafka.Intercept(model, newLimiter(ctx, cfg.Memory).wrap, nil)
	if err != nil {
		cancel()
		return nil, err
	}
	cfg.Options = append(cfg.Options, limited...)
	f := &Fetcher{cfg: cfg, ctx: ctx, cancel: cancel, brokers: map[string]*broker{}}
	f.running.Go(f.expire)
	return f, nil
}

// Close ends all requests and connections.
func (f *Fetcher) Close() {
	f.mu.Lock() // so that no request starts from now on
	f.cancel()
	f.mu.Unlock()
	f.running.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, b := range f.brokers {
		b.pool.Close()
	}
}

// expire frees the connections and the batches that are no longer used.
func (f *Fetcher) expire() {
	for retry.Sleep(f.ctx, time.Second) == nil {
		f.mu.Lock()
		for _, b := range f.brokers {
			b.pool.CloseIdle()
			b.partitions = slices.DeleteFunc(b.partitions, func(p *partition) bool { return time.Since(p.wantedAt) > keepUnwanted })
		}
		f.mu.Unlock()
	}
}

// serve answers within the request's own time. It returns nil if the broker is to answer.
func (f *Fetcher) serve(address string, request *kmsg.FetchRequest) *kmsg.FetchResponse {
	ctx, cancel := context.WithTimeout(f.ctx, time.Duration(request.MaxWaitMillis)*time.Millisecond)
	defer cancel()
	f.mu.Lock()
	defer f.mu.Unlock()
	b := f.brokers[address]
	if b == nil {
		b = newBroker(f, &kafka.Pool{Address: address, Options: f.cfg.Options, Log: f.cfg.Log})
		f.brokers[address] = b
	}
	for b.track(request); !b.bypassed(); {
		b.poll()
		b.dispatch()
		if response := b.respond(); len(response.Topics) > 0 || ctx.Err() != nil {
			return response
		}
		f.mu.Unlock()
		select {
		case <-b.answered:
		case <-ctx.Done():
		}
		f.mu.Lock()
	}
	return nil
}

// share returns how much of the memory a broker may use. Those without a backlog get none.
func (f *Fetcher) share(of *broker) int64 {
	busy := int64(1)
	for _, b := range f.brokers {
		if b != of && slices.ContainsFunc(b.partitions, func(p *partition) bool { return len(p.spans) > 0 }) {
			busy++
		}
	}
	return f.cfg.Memory / busy
}

// makeRoom reports whether size more bytes fit in the memory. A broker that was busy
// before the others may hold more than its share, and gives up its last batches if they do not.
func (f *Fetcher) makeRoom(size, share int64) bool {
	excess := size - f.cfg.Memory
	for _, b := range f.brokers {
		excess += b.bytes()
	}
	for _, b := range f.brokers {
		if excess > 0 {
			excess -= b.shed(min(excess, b.bytes()-share))
		}
	}
	return excess <= 0
}
