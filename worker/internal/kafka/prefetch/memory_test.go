package prefetch

import (
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Each broker is asked by a client that then takes nothing, so what was fetched for it stays.
func TestBrokersThatBecomeBusyInTurnShareOneBudget(t *testing.T) {
	const size = 1000 << 10
	r := newRig(t, kfake.NumBrokers(partitions))
	for partition := range int32(partitions) {
		r.must(r.kafka.MoveTopicPartition(topic, partition, partition))
		r.write(partition, 20, 900<<10)
	}
	metadata, err := kadm.NewClient(r.client()).Metadata(r.ctx, topic)
	r.must(err)
	f, err := New(Config{Options: r.reach, Memory: memory, Log: slog.New(slog.DiscardHandler)})
	r.must(err)
	defer f.Close()

	for number := range int32(partitions) {
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.CurrentLeaderEpoch, asked.PartitionMaxBytes = number, metadata.Topics[topic].Partitions[number].LeaderEpoch, size
		request := kmsg.NewPtrFetchRequest()
		request.Version, request.MaxWaitMillis, request.MaxBytes = 12, 50, size
		request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
		address := r.kafka.ListenAddrs()[number]

		var own, total int64
		for inFlight := 1; inFlight > 0 || own == 0; {
			r.must(r.ctx.Err())
			f.serve(address, request)
			f.mu.Lock()
			own, total, inFlight = 0, 0, f.brokers[address].window.inFlight
			for at, b := range f.brokers {
				for _, p := range b.partitions {
					p.wantedAt = time.Now() // so that nothing expires on a slow machine
					if total += p.held(); at == address {
						own += p.held()
					}
				}
			}
			answered := f.brokers[address].answered
			f.mu.Unlock()
			if inFlight > 0 {
				select {
				case <-answered:
				case <-r.ctx.Done():
				}
			}
		}
		if fair := int64(memory / (number + 1)); total > memory || own < fair-2*requestBytes {
			t.Errorf("with %d busy brokers, the last holds %d bytes and all hold %d of %d", number+1, own, total, memory)
		}
	}
}
