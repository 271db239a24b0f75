package prefetch

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source/connections"
)

// broker is what is fetched from one broker. The Fetcher's lock guards it.
type broker struct {
	f    *Fetcher
	pool *connections.Pool
	// request is the client's latest, and the pattern for this broker's own.
	request    *kmsg.FetchRequest
	partitions []*partition // in the order of their turns
	answered   chan struct{}

	turn    int64 // the bytes requested of the first partition since it became the first
	polling bool
	pollDue bool     // but no connection had room, so it gets the next that has
	sizes   estimate // the latest of any partition
	window  window

	bypassOnce  bool
	bypassUntil time.Time
	failures    int       // requests in a row
	warned      time.Time // of a time-out
}

func newBroker(f *Fetcher, pool *connections.Pool) *broker {
	return &broker{
		f: f, pool: pool, answered: make(chan struct{}, 1),
		sizes: estimate{offset: requestBytes, offsetsInBatch: 1}, window: newWindow(f.cfg.Connections, f.cfg.RoundTrip),
	}
}

// follow takes in what the client now wants.
func (b *broker) follow(request *kmsg.FetchRequest) {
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
