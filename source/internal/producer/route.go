package producer

import (
	"context"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/internal/model"
)

// routes counts the records that wait for each partition.
type routes struct {
	mu      sync.Mutex
	waiting map[int32]int
}

func (r *routes) add(partition int32, n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting == nil {
		r.waiting = map[int32]int{}
	}
	r.waiting[partition] += n
}

// outside reports whether a record waits for a partition other than the given ones.
func (r *routes) outside(partitions []int32) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for partition, n := range r.waiting {
		if n > 0 && !slices.Contains(partitions, partition) {
			return true
		}
	}
	return false
}

// route produces a record, and does so again if its client is replaced meanwhile.
func (p *Producer) route(record *kgo.Record, lane int32, done func(ack, error)) {
	client, partition := p.client.Load(), p.metadata.Load().Choose(int(lane))
	p.routes.add(partition, +1)
	attempt := &kgo.Record{Key: record.Key, Value: record.Value, Headers: record.Headers, Partition: partition}
	client.Produce(context.Background(), attempt, func(stored *kgo.Record, err error) {
		p.routes.add(partition, -1)
		if err != nil && client != p.client.Load() {
			p.route(record, lane, done)
			return
		}
		leader, epoch, _ := client.PartitionLeader(stored.Topic, stored.Partition) // -1 if it is not known
		done(ack{model.Position{Partition: stored.Partition, LeaderEpoch: epoch, Offset: stored.Offset}, leader}, err)
	})
}

// reroute takes records back from partitions that cannot be written, if others can. An idempotent client never
// gives up a record that it may have sent, so the whole client is replaced. Kafka may then get some records twice,
// and workers ignore the duplicates.
func (p *Producer) reroute() {
	writable := p.metadata.Load().Writable()
	if len(writable) == 0 || !p.routes.outside(writable) {
		return
	}
	fresh, err := kgo.NewClient(p.options...)
	if err != nil {
		p.fail(err)
		return
	}
	p.client.Swap(fresh).Close()
}
