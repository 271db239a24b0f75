package stager

import (
	"cmp"
	"context"

	"chunkline/source/chunk"
	"chunkline/worker/internal/record"
)

// Filter chooses the files that a pipeline takes. The ledger never hears of the others.
type Filter interface {
	Admits(path string) bool
	// NotifySkipped produces an event for each file that is left out, given its last
	// chunk, and returns once Kafka has them.
	NotifySkipped(ctx context.Context, lastChunks []record.Record) error
}

// maxSkipped bounds the events of one job.
const maxSkipped = 500

func (s *Stager) leavesOut(r record.Record) bool {
	switch {
	case s.Filter == nil:
		return false
	case r.Chunk != nil:
		return !s.Filter.Admits(r.Chunk.Path)
	case r.Refusal != nil && r.Refusal.Untrusted: // a receiver need not trust the senders of files that it leaves out
		return r.Refusal.Answerable() && !s.Filter.Admits(r.Refusal.Named.Path)
	}
	return r.Fault != nil && r.Fault.Generation != nil && !s.Filter.Admits(r.Fault.Generation.Path)
}

// skip holds the last chunk of a file that is left out until its event is in Kafka, so
// that a crash cannot leave its sender without an answer.
func (s *Stager) skip(p *partition, r record.Record) {
	var last chunk.Record
	switch {
	case r.Chunk != nil && r.Chunk.Last:
		last = *r.Chunk
		last.Value = nil
	case r.Refusal != nil && s.answered.first(r.Refusal, s.now): // a record that was not opened is not known to be the last
		if last.File = *r.Refusal.Named; !s.mayReplyTo(last.ReplyTo) {
			last.ReplyTo = ""
		}
	default:
		return
	}
	last.Source = cmp.Or(r.Signer, last.Source)
	s.skipped.records = append(s.skipped.records, s.hold(p, r.With(&last)))
}

func (s *Stager) announceSkipped(batch []*pending) error {
	var chunks []record.Record
	for _, r := range batch {
		chunks = append(chunks, r.Record)
	}
	return s.Filter.NotifySkipped(s.Ctx, chunks)
}
