package stager

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"chunkline/coordinator/api/wire"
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
	s.skips.note(last.Path, s.now)
	last.Source = cmp.Or(r.Signer, last.Source)
	s.skipped.records = append(s.skipped.records, s.hold(p, r.With(&last)))
}

// recentSkips is how many skipped files are remembered by name.
const recentSkips = 20

// skips are the files that have been left out, for the status.
type skips struct {
	count  int64
	recent []*wire.Beat_Filter_File // oldest first
}

func (k *skips) note(path string, now time.Time) {
	k.count++
	k.recent = append(k.recent[max(0, len(k.recent)+1-recentSkips):], &wire.Beat_Filter_File{Time: now.UnixNano(), Path: strings.ToValidUTF8(path, "\uFFFD")})
}

// Skipped returns how many files the filter has left out, and the latest of them, oldest first.
func (s *Stager) Skipped() (int64, []*wire.Beat_Filter_File) {
	return s.skips.count, slices.Clone(s.skips.recent)
}

func (s *Stager) announceSkipped(batch []*pending) error {
	var chunks []record.Record
	for _, r := range batch {
		chunks = append(chunks, r.Record)
	}
	return s.Filter.NotifySkipped(s.Ctx, chunks)
}
