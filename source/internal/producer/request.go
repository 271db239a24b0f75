package producer

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	zstdSince = 7 // the first version of Produce that takes zstd

	// Where a record batch has the fields that cover the rest of it.
	batchLengthAt = 8
	batchCRCAt    = 17
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	scratches  = sync.Pool{New: func() any { return new(scratch) }}
)

type scratch struct {
	record, records, batches []byte
	compressed               bytes.Buffer
}

// request is a Produce request whose batches are encoded only while it is written.
// Otherwise a third copy of each chunk would be held until its acknowledgement.
type request struct {
	*kmsg.ProduceRequest
	codec kgo.Compressor
	// batches are in the order of the request's partitions.
	batches [][]*outgoing
}

func newRequest(topic Topic, codec kgo.Compressor, timeout time.Duration, records []*outgoing) *request {
	r := &request{ProduceRequest: kmsg.NewPtrProduceRequest(), codec: codec}
	t := kmsg.ProduceRequestTopic{Topic: topic.Name, TopicID: topic.metadata.ID}
	for _, o := range records {
		i := slices.IndexFunc(t.Partitions, func(p kmsg.ProduceRequestTopicPartition) bool { return p.Partition == o.partition })
		if i < 0 {
			i, r.batches = len(r.batches), append(r.batches, nil)
			t.Partitions = append(t.Partitions, kmsg.ProduceRequestTopicPartition{Partition: o.partition})
		}
		r.batches[i] = append(r.batches[i], o)
	}
	const allInSync = -1
	r.Acks, r.TimeoutMillis, r.Topics = allInSync, int32(timeout.Milliseconds()), []kmsg.ProduceRequestTopic{t}
	return r
}

// AppendTo implements kmsg.Request.
func (r *request) AppendTo(dst []byte) []byte {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	encoded, topic := *r.ProduceRequest, r.Topics[0]
	topic.Partitions, s.batches = slices.Clone(topic.Partitions), s.batches[:0]
	for i, batch := range r.batches {
		start := len(s.batches)
		s.batches = r.appendBatch(s.batches, s, batch)
		topic.Partitions[i].Records = s.batches[start:]
	}
	encoded.Topics = []kmsg.ProduceRequestTopic{topic}
	return encoded.AppendTo(dst)
}

func (r *request) appendBatch(dst []byte, s *scratch, records []*outgoing) []byte {
	s.records = s.records[:0]
	for i, o := range records {
		record := kmsg.Record{OffsetDelta: int32(i), Key: o.record.Key, Value: o.record.Value}
		for _, h := range o.record.Headers {
			record.Headers = append(record.Headers, kmsg.Header(h))
		}
		s.record = record.AppendTo(s.record[:0])
		body := s.record[1:] // after a length of 0
		s.records = append(binary.AppendVarint(s.records, int64(len(body))), body...)
	}
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)), Records: s.records,
	}
	var flags []kgo.CompressFlag
	if r.Version < zstdSince {
		flags = append(flags, kgo.CompressDisableZstd)
	}
	s.compressed.Reset()
	if smaller, codec := r.codec.Compress(&s.compressed, s.records, flags...); codec > kgo.CodecNone && len(smaller) < len(s.records) {
		batch.Records, batch.Attributes = smaller, int16(codec)
	}
	start := len(dst)
	dst = batch.AppendTo(dst)
	length, crc := dst[start+batchLengthAt:], dst[start+batchCRCAt:]
	binary.BigEndian.PutUint32(length, uint32(len(length)-4))
	binary.BigEndian.PutUint32(crc, crc32.Checksum(crc[4:], castagnoli))
	return dst
}

// encodedSize is at least what a record adds to a batch.
func encodedSize(r *kgo.Record) int64 {
	size := framing + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += headerFraming + len(h.Key) + len(h.Value)
	}
	return int64(size)
}
