package stager

import (
	"container/list"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/worker/internal/record"
)

// pending is a record whose offset may not be committed yet. At any time it is in one
// place: its file's waiting list, the segment queue, the dead-letter queue, or a job.
type pending struct {
	record.Record
	partition *partition
	element   *list.Element // in the partition's list
	cost      int64
	arrived   time.Time
	file      *file
	truncated bool // Kafka no longer has it
	// checked is the ledger's answer about a reference, once it may be used.
	checked  *wire.View
	resolved bool // it is a chunk that was made from a base
	reported bool // to the ledger, while its generation was live
	answer   bool // it is untrusted, and its signer gets an event

	pinned      *record.Fetch // the buffer that it keeps alive, if any
	pinnedBytes int64
}

// hold makes a record pending.
func (s *Stager) hold(p *partition, r record.Record) *pending {
	held := &pending{Record: r, partition: p, cost: r.Cost(), arrived: s.now}
	held.element = p.pending.PushBack(held)
	s.memory.records += held.cost
	s.memory.pin(held)
	return held
}

// release lets go of records whose offsets may now be committed, or whose
// partition has been revoked.
func (s *Stager) release(records ...*pending) {
	for _, r := range records {
		r.partition.pending.Remove(r.element)
		s.memory.records -= r.cost
		s.memory.unpin(r)
		if r.resolved {
			s.references.resolved -= r.cost
		}
		if f := r.file; f != nil {
			f.pendingCount--
			s.files.enqueue(f)
		}
	}
}

// cannotBeReread reports whether r may have been committed, or was truncated. Then nobody
// will read it again, so it is staged even if its partition is revoked or the worker stops.
func (r *pending) cannotBeReread() bool {
	return (r.truncated || r.Offset < r.partition.writeAfter) && r.view() != nil
}

// view returns what the ledger last said of r's generation, or nil.
func (r *pending) view() *wire.View {
	if r.file != nil {
		return r.file.view
	}
	return r.checked
}

// abandoned reports whether r is left to its partition's next owner.
func (r *pending) abandoned() bool { return r.partition.revoked && !r.cannotBeReread() }

// extract removes the records that match from a list, and returns them.
func extract(from *[]*pending, match func(*pending) bool) (taken []*pending) {
	*from = slices.DeleteFunc(*from, func(r *pending) bool {
		if !match(r) {
			return false
		}
		taken = append(taken, r)
		return true
	})
	return taken
}

// addToBundle adds chunks of f, sorted by index, and returns what to tell the ledger of them.
func addToBundle(b *record.Bundle, f *file, chunks []*pending) *wire.Report {
	repeated := len(chunks) > 0 && !slices.ContainsFunc(chunks, func(r *pending) bool { return !r.reported })
	return &wire.Report{File: f.desc, Replay: f.replay, Repeated: repeated, Extents: b.Add(locate(chunks))}
}

// locate returns chunks, which are sorted by index, in the order in which a bundle takes them.
func locate(chunks []*pending) []record.Located {
	located := make([]record.Located, len(chunks))
	for i, r := range chunks {
		located[i] = record.Located{Partition: r.partition.Partition, Record: r.Record}
		// The ledger hears only of the first of duplicates, so those that Kafka still has go first.
		for j := i; j > 0 && !r.truncated && chunks[j-1].truncated && chunks[j-1].Chunk.Index == r.Chunk.Index; j-- {
			located[j-1], located[j] = located[j], located[j-1]
		}
	}
	return located
}
