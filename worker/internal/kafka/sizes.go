package kafka

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/worker/internal/record"
)

// sizeWindow is about how many of a partition's latest bytes its mean is taken over.
const sizeWindow = 256 << 20

// recordSizes is a client's hook that measures how much room a partition's records take in Kafka. Kafka itself
// tells a log's size only to a client that may describe the whole cluster.
type recordSizes struct {
	mu   sync.Mutex
	read map[record.Partition]volume
}

type volume struct{ bytes, records float64 }

// OnFetchBatchRead implements kgo.HookFetchBatchRead.
func (s *recordSizes) OnFetchBatchRead(_ kgo.BrokerMetadata, topic string, number int32, m kgo.FetchBatchMetrics) {
	const batchHeader = 61
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.read == nil {
		s.read = map[record.Partition]volume{}
	}
	p := record.Partition{Topic: topic, Number: number}
	v := s.read[p]
	if v.bytes > sizeWindow {
		v = volume{v.bytes / 2, v.records / 2}
	}
	s.read[p] = volume{v.bytes + float64(batchHeader+m.CompressedBytes), v.records + float64(m.NumRecords)}
}

// fitting returns how many records like the latest of a partition fit in so many bytes, if any has been read.
func (s *recordSizes) fitting(p record.Partition, bytes float64) (records float64, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.read[p]
	if v.records == 0 {
		return 0, false
	}
	return bytes / v.bytes * v.records, true
}
