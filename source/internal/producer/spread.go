package producer

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source/internal/model"
	"chunkline/source/kafka"
	"chunkline/source/retry"
)

// A link with a long round trip, or to a slow broker, is filled by spreading the records, in their order, over many
// connections. An idempotent producer on each would need three sockets and eight round trips to start. So the
// connections send plain Produce requests. A retry may then write a record twice, and workers ignore the duplicate.

const (
	// A record that has failed this often goes to the main client, which retries for ever
	// or says why it cannot.
	maxAttempts  = 8
	retryBackoff = 250 * time.Millisecond
)

// outgoing is a record on its way over the connections.
type outgoing struct {
	record              *kgo.Record
	lane                int32
	size                int64
	done                func(ack, error)
	partition           int32
	leader, leaderEpoch int32 // of that partition, as known when it was chosen
	attempts            int
}

// broker is the connections to one broker, and the records that wait for them.
type broker struct {
	kafka.Pool
	queue []*outgoing
}

// take removes about a request's worth of records from the queue, and one at least.
func (b *broker) take(bytes int64) []*outgoing {
	n := 1
	for bytes -= b.queue[0].size; n < len(b.queue) && b.queue[n].size <= bytes; n++ {
		bytes -= b.queue[n].size
	}
	taken := slices.Clone(b.queue[:n])
	clear(b.queue[:n])
	b.queue = b.queue[n:]
	return taken
}

// spreader sends a producer's records over a pool of connections to each broker.
type spreader struct {
	p       *Producer
	running sync.WaitGroup // requests, and backoffs

	mu      sync.Mutex
	brokers map[string]*broker
}

func (s *spreader) produce(record *kgo.Record, lane int32, done func(ack, error)) {
	s.enqueue(&outgoing{record: record, lane: lane, size: encodedSize(record), done: done})
}

func (s *spreader) enqueue(o *outgoing) {
	metadata := s.p.metadata.Load()
	o.partition = metadata.Choose(int(o.lane))
	state := metadata.Partitions[o.partition]
	address := state.LeaderAddress
	o.leader, o.leaderEpoch = state.Leader, state.LeaderEpoch
	if address == "" || o.attempts >= maxAttempts || s.p.ctx.Err() != nil {
		s.p.route(o.record, o.lane, o.done)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.brokers[address]
	if b == nil {
		b = &broker{Pool: kafka.Pool{Address: address, Options: s.p.options, Log: s.p.cfg.Log}}
		s.brokers[address] = b
	}
	if o.attempts > 0 { // a retry goes first, since a worker is holding the rest of its stripe
		b.queue = slices.Insert(b.queue, 0, o)
	} else {
		b.queue = append(b.queue, o)
	}
	s.dispatch(b)
}

// reroute takes the queued records back whose partition has another leader or cannot be
// written. Otherwise each would first wait out a time-out at a broker that is gone.
func (s *spreader) reroute() {
	metadata := s.p.metadata.Load()
	var moved []*outgoing
	s.mu.Lock()
	for _, b := range s.brokers {
		b.queue = slices.DeleteFunc(b.queue, func(o *outgoing) bool {
			stale := metadata.Partitions[metadata.Choose(int(o.lane))].LeaderAddress != b.Address
			if stale {
				moved = append(moved, o)
			}
			return stale
		})
	}
	s.mu.Unlock()
	for _, o := range moved {
		s.enqueue(o)
	}
}

// dispatch sends a broker's queued records while a connection has room. The caller holds s.mu.
func (s *spreader) dispatch(b *broker) {
	wanted := s.p.cfg.Connections
	if wanted == 0 {
		wanted = s.p.link.connections()
	}
	for len(b.queue) > 0 {
		c := b.Acquire(wanted)
		if c == nil {
			return
		}
		r := newRequest(s.p.Topic, s.p.codec, s.p.produceTimeout, b.take(min(spreadChunk, s.p.batchLimit)))
		s.running.Go(func() {
			response, err := c.Request(s.p.ctx, r)
			s.mu.Lock()
			b.Release(c, response, err)
			s.dispatch(b)
			s.mu.Unlock()
			answer, _ := response.(*kmsg.ProduceResponse)
			s.handleResponse(r, answer, err)
		})
	}
}

// handleResponse reports the records that Kafka has, and sends the others again.
func (s *spreader) handleResponse(r *request, answer *kmsg.ProduceResponse, failure error) {
	var again []*outgoing
	for _, batch := range r.batches {
		offset, err := int64(0), failure
		if err == nil {
			offset, err = baseOffset(answer, batch[0].partition)
		}
		for i, o := range batch {
			if err == nil {
				o.done(ack{model.Position{Partition: o.partition, LeaderEpoch: o.leaderEpoch, Offset: offset + int64(i)}, o.leader}, nil)
				continue
			}
			if o.attempts++; kafka.IsFatal(err) {
				o.attempts = maxAttempts
			}
			again = append(again, o)
		}
	}
	if len(again) == 0 {
		return
	}
	s.p.link.requestFailed()
	_ = retry.Sleep(s.p.ctx, time.Duration(again[0].attempts%maxAttempts)*retryBackoff) // while the monitor learns of any new leader
	for _, o := range slices.Backward(again) {
		s.enqueue(o)
	}
}

func baseOffset(answer *kmsg.ProduceResponse, partition int32) (int64, error) {
	for _, t := range answer.Topics {
		for _, p := range t.Partitions {
			if p.Partition == partition {
				return p.BaseOffset, kerr.ErrorForCode(p.ErrorCode)
			}
		}
	}
	return 0, errors.New("the broker left a partition out of its answer")
}

func (s *spreader) closeIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.brokers {
		b.CloseIdle()
	}
}

// close must be called after the producer's context has ended, which fails all requests.
func (s *spreader) close() {
	s.running.Wait()
	for _, b := range s.brokers {
		b.Close()
	}
}
