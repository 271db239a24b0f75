package prefetch

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source/kafka"
)

// broker is the state of prefetching from one broker. The Fetcher's lock guards it.
type broker struct {
	f    *Fetcher
	pool *kafka.Pool
	// request is the client's latest Fetch request, and the template for those that are sent ahead.
	request    *kmsg.FetchRequest
	partitions []*partition // in the order of their turns
	answered   chan struct{}

	turn    int64 // the bytes requested of the first partition since it became the first
	polling bool
	pollDue bool         // a poll found no free connection, and gets the next one
	sizes   sizeEstimate // the latest of any partition
	window  window

	bypassOnce  bool
	bypassUntil time.Time
	failures    int       // consecutive failed requests
	warned      time.Time // when a timeout was last logged
}

func newBroker(f *Fetcher, pool *kafka.Pool) *broker {
	return &broker{
		f: f, pool: pool, answered: make(chan struct{}, 1),
		sizes: sizeEstimate{offset: requestBytes, offsetsInBatch: 1}, window: newWindow(f.cfg.Connections, f.cfg.RoundTrip),
	}
}

// track updates the partitions and their offsets from the client's latest request.
func (b *broker) track(request *kmsg.FetchRequest) {
	b.request = request
	known := map[partitionID]*partition{}
	for _, p := range b.partitions {
		known[p.id], p.wanted = p, false
	}
	for _, t := range request.Topics {
		for _, asked := range t.Partitions {
			id := partitionID{t.Topic, t.TopicID, asked.Partition}
			p := known[id]
			if p == nil || p.leaderEpoch != asked.CurrentLeaderEpoch {
				b.forget(p)
				p = &partition{id: id, leaderEpoch: asked.CurrentLeaderEpoch}
				b.partitions = append(b.partitions, p)
			}
			p.wanted, p.wantedAt = true, time.Now()
			p.seek(asked.FetchOffset)
		}
	}
}

func (b *broker) forget(p *partition) {
	b.partitions = slices.DeleteFunc(b.partitions, func(other *partition) bool { return other == p })
}

// bypassed reports whether the client's request is to go to the broker.
func (b *broker) bypassed() bool {
	once := b.bypassOnce
	b.bypassOnce = false
	return once || time.Now().Before(b.bypassUntil) || b.f.ctx.Err() != nil
}

// respond answers the client with what is ready, taking the partitions in its order.
func (b *broker) respond() *kmsg.FetchResponse {
	response := kmsg.NewPtrFetchResponse()
	response.Version = b.request.Version
	ready := map[partitionID]*partition{}
	for _, p := range b.partitions {
		if len(p.spans) > 0 && p.spans[0].fetched {
			ready[p.id] = p
		}
	}
	room := int(b.request.MaxBytes)
	for _, t := range b.request.Topics {
		topic := kmsg.FetchResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, asked := range t.Partitions {
			if p := ready[partitionID{t.Topic, t.TopicID, asked.Partition}]; p != nil && room > 0 {
				answer := p.read(min(room, int(asked.PartitionMaxBytes)))
				topic.Partitions = append(topic.Partitions, answer)
				room -= len(answer.RecordBatches)
			}
		}
		if len(topic.Partitions) > 0 {
			response.Topics = append(response.Topics, topic)
		}
	}
	return response
}

// bypassBackoff is how long the client fetches for itself when no other connection works.
const bypassBackoff = 5 * time.Second

// versionedFetch is a request in the client's own version, which decides how topics are named.
type versionedFetch struct {
	*kmsg.FetchRequest
	version int16
}

func (p versionedFetch) MaxVersion() int16 { return p.version }

// send requests a span of each partition. It calls done, under the lock, when the request has ended.
func (b *broker) send(c *kafka.Conn, spans map[*partition]*span, limit int64, done func()) {
	request := *b.request
	request.MaxBytes, request.Topics = int32(limit), nil
	for p, s := range spans {
		i := slices.IndexFunc(request.Topics, func(t kmsg.FetchRequestTopic) bool { return t.Topic == p.id.topic && t.TopicID == p.id.topicID })
		if i < 0 {
			i, request.Topics = len(request.Topics), append(request.Topics, kmsg.FetchRequestTopic{Topic: p.id.topic, TopicID: p.id.topicID})
		}
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.CurrentLeaderEpoch, asked.FetchOffset, asked.PartitionMaxBytes = p.id.number, p.leaderEpoch, s.from, request.MaxBytes
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, asked)
	}
	b.f.running.Go(func() {
		began := time.Now()
		response, err := c.Request(b.f.ctx, versionedFetch{&request, request.Version})
		b.f.mu.Lock()
		defer b.f.mu.Unlock()
		b.pool.Release(c, response, err)
		if answer, ok := response.(*kmsg.FetchResponse); ok && err == nil {
			b.window.adjust(b.store(spans, answer), time.Since(began), answer.ThrottleMillis > 0)
		} else {
			b.fail(err)
		}
		done()
		for _, s := range spans {
			if !s.fetched {
				s.requested, s.size = false, 0
			}
		}
		if err == nil && !b.bypassOnce && b.f.ctx.Err() == nil {
			if b.pollDue {
				b.poll()
			}
			b.dispatch()
		}
		select {
		case b.answered <- struct{}{}:
		default:
		}
	})
}

// fail notes a request without an answer.
func (b *broker) fail(err error) {
	if errors.Is(err, os.ErrDeadlineExceeded) && b.f.ctx.Err() == nil && time.Since(b.warned) > requestTimeout {
		b.warned = time.Now()
		b.f.cfg.Log.Warn("a fetch got no answer in time, and is made again", "broker", b.pool.Address, "error", err)
	}
	b.window.size = max(1, b.window.size-1)
	if b.failures++; b.pool.Empty() || b.window.size == 1 {
		if b.bypassOnce = true; b.failures > 1 {
			b.bypassUntil = time.Now().Add(bypassBackoff)
		}
	}
}

// store keeps the batches of a response, and returns the bytes of its records.
func (b *broker) store(spans map[*partition]*span, response *kmsg.FetchResponse) (bytes int) {
	b.failures = 0
	b.bypassOnce = b.bypassOnce || response.ErrorCode != 0
	asked := map[partitionID]*partition{}
	for p := range spans {
		asked[p.id] = p
	}
	for _, t := range response.Topics {
		for _, answer := range t.Partitions {
			if p := asked[partitionID{t.Topic, t.TopicID, answer.Partition}]; p != nil {
				bytes += len(answer.RecordBatches)
				b.storePartition(p, spans[p], answer, bytes == len(answer.RecordBatches))
			}
		}
	}
	return bytes
}

// storePartition stores one partition's part of a response. first says that no earlier
// partition had records, in which case Kafka guarantees at least one whole batch.
func (b *broker) storePartition(p *partition, s *span, answer kmsg.FetchResponseTopicPartition, first bool) {
	batches := wholeBatches(answer.RecordBatches)
	unreadable := first && len(answer.RecordBatches) > 0 && len(batches) == 0
	if answer.ErrorCode != 0 || answer.PreferredReadReplica >= 0 || unreadable {
		b.bypassOnce, p.spans, p.bounds = true, nil, kmsg.FetchResponseTopicPartition{}
		return
	}
	if answer.HighWatermark >= p.bounds.HighWatermark { // responses can arrive out of order
		p.bounds = answer
		p.bounds.RecordBatches, p.bounds.AbortedTransactions = nil, nil
	}
	if len(batches) > 0 {
		p.sizes = p.sizes.after(batches)
		b.sizes = p.sizes
		if p.polled && len(p.spans) == 0 && s.from == p.position {
			p.spans = []*span{s}
		}
	}
	p.fill(s, answer, batches)
}
