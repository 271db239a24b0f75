package prefetch

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// partitionID names a partition as a request does: by the topic's name or by its id.
type partitionID struct {
	topic   string
	topicID [16]byte
	number  int32
}

// batch is a record batch as the broker sent it.
type batch struct {
	data       []byte
	first, end int64 // offsets
}

// wholeBatches splits an answer's records. The broker cuts the last batch off at the request's limit.
func wholeBatches(data []byte) (batches []batch) {
	const lengthEnd, magic = 12, 2
	for {
		var b kmsg.RecordBatch
		if b.ReadFrom(data) != nil || b.Magic != magic {
			return batches
		}
		size := lengthEnd + int(b.Length)
		batches = append(batches, batch{data[:size], b.FirstOffset, b.FirstOffset + int64(b.LastOffsetDelta) + 1})
		data = data[size:]
	}
}

// span is a range of offsets that one request fetches.
type span struct {
	from, to           int64
	requested, fetched bool
	size               int64 // of its answer, or what is set aside for it
	batches            []batch
	// aborted is right only for reading from exactly from. Later on, it would
	// also hide the records of the same producer's next transaction.
	aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction
}

// partition is what has been fetched of one partition under one leader epoch.
type partition struct {
	id          partitionID
	leaderEpoch int32
	position    int64   // the client's fetch offset
	spans       []*span // without gaps; the first holds position
	// bounds is the broker's latest answer, without its records.
	bounds kmsg.FetchResponseTopicPartition

	sizes sizeEstimate // zero before its first batch

	wanted   bool // by the client's latest request; a paused partition is not
	wantedAt time.Time
	polled   bool
}

// seek moves to the client's fetch offset. Batches are kept until it has passed them, since it may take
// only a part of an answer.
func (p *partition) seek(offset int64) {
	if offset < p.position {
		p.spans = nil
	}
	p.position = offset
	p.spans = slices.DeleteFunc(p.spans, func(s *span) bool { return s.to <= offset })
	if len(p.spans) == 0 {
		return
	}
	if first := p.spans[0]; first.from < offset && !first.requested && (!first.fetched || len(first.aborted) > 0) {
		p.spans[0] = &span{from: offset, to: first.to}
	}
}

// next returns the first offset that is in no span.
func (p *partition) next() int64 {
	if len(p.spans) == 0 {
		return p.position
	}
	return p.spans[len(p.spans)-1].to
}

// backlog counts the offsets that the broker is known to have beyond the spans.
func (p *partition) backlog() int64 { return p.bounds.LastStableOffset - p.next() }

func (p *partition) held() (bytes int64) {
	for _, s := range p.spans {
		bytes += s.size
	}
	return bytes
}

// fill stores the answer for a span. What it leaves out becomes a span to be requested.
func (p *partition) fill(s *span, answer kmsg.FetchResponseTopicPartition, batches []batch) {
	i := slices.Index(p.spans, s)
	if i < 0 { // the client has moved on
		return
	}
	if len(batches) == 0 {
		p.spans[i] = &span{from: s.from, to: s.to}
		if s.from >= answer.LastStableOffset {
			p.spans = p.spans[:i]
		}
		return
	}
	s.requested, s.fetched, s.size = false, true, int64(len(answer.RecordBatches))
	s.batches, s.aborted = batches, answer.AbortedTransactions
	switch end := batches[len(batches)-1].end; {
	case i == len(p.spans)-1, s.to-end > 2*p.sizes.offsets():
		// If the records have become much larger, the later spans lie too far ahead to be kept.
		s.to, p.spans = end, p.spans[:i+1]
	case end < s.to:
		s.to, p.spans = end, slices.Insert(p.spans, i+1, &span{from: end, to: s.to})
	}
	p.trim()
	p.seek(p.position)
}

// unrequested reports whether the span has yet to be requested.
func (s *span) unrequested() bool { return !s.requested && !s.fetched }

// trim takes from each unrequested span what the next one has brought. An answer begins with
// the whole batch that holds the first offset.
func (p *partition) trim() {
	for i := 1; i < len(p.spans); i++ {
		if s, next := p.spans[i-1], p.spans[i]; s.unrequested() && next.fetched {
			s.to = max(s.from, min(s.to, next.batches[0].first))
			next.from = s.to
		}
	}
	p.spans = slices.DeleteFunc(p.spans, func(s *span) bool { return s.unrequested() && s.from == s.to })
}

// missing returns the first unrequested span, unless an answer that is on its way may bring it.
func (p *partition) missing() *span {
	for i, s := range p.spans {
		if mayCome := p.sizes.offsetsInBatch > 1 && i+1 < len(p.spans) && p.spans[i+1].requested; s.unrequested() && !mayCome {
			return s
		}
	}
	return nil
}

// read returns the batches that follow the position, up to limit bytes but one at least.
func (p *partition) read(limit int) kmsg.FetchResponseTopicPartition {
	answer := p.bounds
	var ready [][]byte
	offset, size := p.position, 0
spans:
	for _, s := range p.spans {
		if !s.fetched || len(ready) > 0 && len(s.aborted)+len(answer.AbortedTransactions) > 0 {
			break
		}
		answer.AbortedTransactions = s.aborted
		for _, b := range s.batches {
			if b.end <= offset {
				continue
			}
			if size += len(b.data); size > limit && len(ready) > 0 {
				break spans
			}
			ready, offset = append(ready, b.data), b.end
		}
	}
	answer.RecordBatches = slices.Concat(ready...)
	return answer
}
