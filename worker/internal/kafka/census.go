package kafka

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
)

// An empty record takes 7 bytes in a batch and an empty header 2, but over twenty times as
// much once the client has parsed them. Anyone who may write to the topic can send millions.
const (
	emptyRecord, emptyHeader   = 7, 2
	recordMemory, headerMemory = 192, 40

	maxBatchRecords  = 200_000
	maxBatchHeaders  = 2_000_000
	maxRecordHeaders = 10_000
)

// census is a number of records and of their headers.
type census struct{ records, headers int64 }

func (c *census) add(headers int) {
	c.records++
	c.headers += int64(headers)
}

// memory is what they take once they are parsed, beside their bytes.
func (c *census) memory() int64 { return c.records*recordMemory + c.headers*headerMemory }

// countBatch counts the records of a decompressed batch without parsing them. Like the
// client, it stops at one that is malformed.
func countBatch(records []byte) (c census) {
	for batch := (kbin.Reader{Src: records}); len(batch.Src) > 0; {
		r := kbin.Reader{Src: batch.VarintBytes()}
		r.Int8()        // attributes
		r.Varlong()     // timestamp delta
		r.Varint()      // offset delta
		r.VarintBytes() // key
		r.VarintBytes() // value
		headers := r.VarintArrayLen()
		if !r.Ok() {
			break
		}
		c.add(max(0, int(headers)))
	}
	return c
}

// encodedSize is about what a record took in its batch.
func encodedSize(r *kgo.Record) int64 {
	size := emptyRecord + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += emptyHeader + len(h.Key) + len(h.Value)
	}
	return int64(size)
}
