package prefetch

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source/connections"
)

// retryAfter is how long the client fetches for itself when no other connection works.
const retryAfter = 5 * time.Second

// pinned is a request in the client's own version, which decides how topics are named.
type pinned struct {
	*kmsg.FetchRequest
	version int16
}

func (p pinned) MaxVersion() int16 { return p.version }

// send requests a span of each partition. It calls done, under the lock, when the request has ended.
func (b *broker) send(c *connections.Conn, spans map[*partition]*span, limit int64, done func()) {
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
		response, err := c.Request(b.f.ctx, pinned{&request, request.Version})
		b.f.mu.Lock()
		defer b.f.mu.Unlock()
		b.pool.Release(c, response, err)
		if answer, ok := response.(*kmsg.FetchResponse); ok && err == nil {
			b.window.learn(b.store(spans, answer), time.Since(began), answer.ThrottleMillis > 0)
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
			b.bypassUntil = time.Now().Add(retryAfter)
		}
	}
}

// store takes in an answer, and returns the bytes of its records.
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

// storePartition is told whether the answer is the first with records, which has a whole batch.
func (b *broker) storePartition(p *partition, s *span, answer kmsg.FetchResponseTopicPartition, first bool) {
	batches := wholeBatches(answer.RecordBatches)
	unreadable := first && len(answer.RecordBatches) > 0 && len(batches) == 0
	if answer.ErrorCode != 0 || answer.PreferredReadReplica >= 0 || unreadable {
		b.bypassOnce, p.spans, p.bounds = true, nil, kmsg.FetchResponseTopicPartition{}
		return
	}
	if answer.HighWatermark >= p.bounds.HighWatermark { // answers overtake each other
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
