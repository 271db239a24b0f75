package producer

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// By default a broker caps each socket's buffer at 100 KiB, so a connection moves that much in a round
// trip whatever the link. A long link is filled by spreading the records, in their order, over many
// connections. Each could be an idempotent producer, but would then need three sockets and eight round
// trips to start. So they send plain Produce requests, and a retry may write a record twice, which workers ignore.

const (
	// MaxConnections is the most to one broker.
	MaxConnections = 256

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

// connections spreads a producer's records.
type connections struct {
	p       *Producer
	running sync.WaitGroup // requests, and backoffs

	mu        sync.Mutex
	brokers   map[string]*broker
	throttled bool // the user has been told
	limited   bool // likewise
}

func (cs *connections) produce(record *kgo.Record, lane int32, done func(ack, error)) {
	cs.enqueue(&outgoing{record: record, lane: lane, size: encodedSize(record), done: done})
}

func (cs *connections) enqueue(o *outgoing) {
	layout := cs.p.layout.Load()
	o.partition = layout.Choose(int(o.lane))
	state := layout.Partitions[o.partition]
	address := state.LeaderAddress
	o.leader, o.leaderEpoch = state.Leader, state.LeaderEpoch
	if address == "" || o.attempts >= maxAttempts || cs.p.life.Err() != nil {
		cs.p.route(o.record, o.lane, o.done)
		return
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	b := cs.brokers[address]
	if b == nil {
		b = &broker{address: address}
		cs.brokers[address] = b
	}
	if o.attempts > 0 { // the rest of its stripe is waiting at a worker
		b.queue = slices.Insert(b.queue, 0, o)
	} else {
		b.queue = append(b.queue, o)
	}
	cs.dispatch(b)
}

// reroute takes the queued records back whose partition has another leader or cannot be
// written. Otherwise each would first wait out a time-out at a broker that is gone.
func (cs *connections) reroute() {
	layout := cs.p.layout.Load()
	var moved []*outgoing
	cs.mu.Lock()
	for _, b := range cs.brokers {
		b.queue = slices.DeleteFunc(b.queue, func(o *outgoing) bool {
			stale := layout.Partitions[layout.Choose(int(o.lane))].LeaderAddress != b.address
			if stale {
				moved = append(moved, o)
			}
			return stale
		})
	}
	cs.mu.Unlock()
	for _, o := range moved {
		cs.enqueue(o)
	}
}

// dispatch is called with the lock held.
func (cs *connections) dispatch(b *broker) {
	wanted := cs.p.cfg.Connections
	if wanted == 0 {
		wanted = cs.p.link.connections()
	}
	for len(b.queue) > 0 {
		c := b.pick(wanted)
		if c == nil {
			return
		}
		var err error
		if c.client == nil {
			c.client, err = kgo.NewClient(append(slices.Clip(cs.p.options), kgo.SeedBrokers(b.address))...)
		}
		r := newRequest(cs.p.Topic, cs.p.codec, cs.p.produceTimeout, b.take(min(spreadChunk, cs.p.batchLimit)))
		c.requests++
		cs.running.Go(func() {
			var response kmsg.Response
			if err == nil {
				response, err = c.client.SeedBrokers()[0].Request(cs.p.life, r)
			}
			answer, _ := response.(*kmsg.ProduceResponse)
			cs.release(b, c, answer, err)
			cs.conclude(r, answer, err)
		})
	}
}

// release gives a connection its next request, or closes it.
func (cs *connections) release(b *broker, c *connection, answer *kmsg.ProduceResponse, err error) {
	cs.mu.Lock()
	c.requests, c.used = c.requests-1, time.Now()
	if err != nil {
		b.failed(c, err, c.used)
	} else {
		b.answered(c, c.used)
		cs.tell(b, answer)
	}
	closing := b.surplus(c.used)
	if c.requests == 0 && !slices.Contains(b.connections, c) && !slices.Contains(closing, c) {
		closing = append(closing, c)
	}
	cs.dispatch(b)
	cs.mu.Unlock()
	cs.running.Go(func() { closeAll(closing) })
}

// tell says once what keeps the sender from filling the link.
func (cs *connections) tell(b *broker, answer *kmsg.ProduceResponse) {
	if !b.raiseAt.IsZero() && !cs.limited {
		cs.limited = true
		cs.p.cfg.Log.Warn("the broker refuses further connections, as at max.connections.per.ip, so the link may not be filled", "broker", b.address, "connections", b.limit)
	}
	if answer.ThrottleMillis > 0 && !cs.throttled {
		cs.throttled = true
		cs.p.cfg.Log.Info("the broker throttles this client to its quota", "broker", b.address)
	}
}

// conclude reports the records that Kafka has, and sends the others again.
func (cs *connections) conclude(r *request, answer *kmsg.ProduceResponse, failure error) {
	var again []*outgoing
	for _, batch := range r.batches {
		offset, err := int64(0), failure
		if err == nil {
			offset, err = baseOffset(answer, batch[0].partition)
		}
		for i, o := range batch {
			if err == nil {
				o.done(ack{Position{o.partition, o.leaderEpoch, offset + int64(i)}, o.leader}, nil)
				continue
			}
			if o.attempts++; refused(err) {
				o.attempts = maxAttempts
			}
			again = append(again, o)
		}
	}
	if len(again) == 0 {
		return
	}
	select { // while the monitor learns of any new leader
	case <-cs.p.life.Done():
	case <-time.After(time.Duration(again[0].attempts%maxAttempts) * retryBackoff):
	}
	for _, o := range slices.Backward(again) {
		cs.enqueue(o)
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

// closeIdle closes the connections that were not used since idleAfter before the given time.
func (cs *connections) closeIdle(now time.Time) {
	var idle []*connection
	cs.mu.Lock()
	for _, b := range cs.brokers {
		idle = append(idle, b.surplus(now)...)
	}
	cs.mu.Unlock()
	closeAll(idle)
}

// close follows the end of the producer's life, which fails all requests.
func (cs *connections) close() {
	cs.running.Wait()
	cs.closeIdle(time.Now().Add(2 * idleAfter))
}

func closeAll(connections []*connection) {
	for _, c := range connections {
		if c.client != nil {
			c.client.Close()
		}
	}
}
