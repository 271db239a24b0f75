package engine

import (
	"cmp"
	"container/list"
	"fmt"
	"slices"
	"strings"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
)

// partition is the state of one assignment.
type partition struct {
	Assignment
	next        int64 // the offset after the last record received
	end         int64 // the partition's end, when last heard of
	leaderEpoch int32 // of the last record received
	truncations int
	replayUntil int64
	began       int64
	committed   int64 // -1 until this worker has committed
	wanted      int64 // writes wait for a commit up to here
	// open is the records that are not settled, by offset. No commit passes the first.
	open    list.List
	revoked bool

	atEnd time.Time // when next last reached end
	// behindAt is next, if the latest Observe put the partition's start past it; else -1.
	behindAt int64

	gathering   int64 // bytes that wait for the rest of their stripe
	pausedSince time.Time
	excused     bool // from being paused, until its next batch
}

// lag is the number of records that have yet to be read.
func (p *partition) lag() int64 { return max(0, p.end-p.next) }

// held is a record that is not settled. At any time it is in one place: its
// file's waiting list, the ripe list, the letters, or a job.
type held struct {
	Record
	partition *partition
	open      *list.Element
	charge    int64
	arrived   time.Time
	file      *file
	truncated bool // Kafka no longer has it
	reported  bool // to the ledger, while its generation was live

	pinned      *Fetch // what it keeps alive, if anything
	pinnedBytes int64
}

func (e *Engine) hold(p *partition, r Record) *held {
	h := &held{Record: r, partition: p, charge: r.cost(), arrived: e.now}
	h.open = p.open.PushBack(h)
	e.memory += h.charge
	e.pin(h)
	return h
}

// settle lets go of records whose offsets may now be committed, or whose
// partition has been revoked.
func (e *Engine) settle(records ...*held) {
	for _, h := range records {
		h.partition.open.Remove(h.open)
		e.memory -= h.charge
		e.unpin(h)
		if f := h.file; f != nil {
			f.held--
			e.enqueue(f)
		}
	}
}

// Assign gives the engine a partition, to be read from where Locate said.
func (e *Engine) Assign(a Assignment, start Start, end int64) {
	e.Revoke(a.Partition)
	i, _ := e.position(a.Partition)
	e.partitions = slices.Insert(e.partitions, i, &partition{
		Assignment: a, next: start.Offset, leaderEpoch: start.LeaderEpoch, began: start.Offset, end: end,
		replayUntil: start.replayUntil, committed: -1, behindAt: -1,
	})
}

// Revoke takes a partition away. Its waiting chunks are dropped rather than
// spilled: their offsets are not committed, so the next owner reads them, and
// can still make whole stripes of them.
func (e *Engine) Revoke(id Partition) {
	i, owned := e.position(id)
	if !owned {
		return
	}
	p := e.partitions[i]
	e.partitions = slices.Delete(e.partitions, i, i+1)
	p.revoked = true
	e.pause(p, false) // a pause would outlast the assignment
	for _, f := range e.order {
		e.settle(f.take((*held).abandoned)...)
	}
	e.settle(extract(&e.ripe.chunks, (*held).abandoned)...)
}

func (e *Engine) position(id Partition) (int, bool) {
	return slices.BinarySearchFunc(e.partitions, id, func(p *partition, id Partition) int {
		return cmp.Or(cmp.Compare(p.Topic, id.Topic), cmp.Compare(p.Number, id.Number))
	})
}

// Receive takes in records.
func (e *Engine) Receive(b Batch) {
	i, owned := e.position(b.Partition)
	if !owned || len(b.Records) == 0 || e.draining() {
		return
	}
	e.now = e.Scheduler.Now()
	p, first := e.partitions[i], b.Records[0].Offset
	if first < p.next { // the offset was out of range, and there was no epoch to say more
		e.Truncate(Truncation{p.Partition, first, p.next, NoEpoch})
	}
	// Offsets may also be missing because of compaction or aborted
	// transactions. Only the partition's start tells of a loss.
	e.skipTo(p, min(first, b.Start))
	for _, r := range b.Records {
		e.accept(p, r)
		p.next, p.leaderEpoch = r.Offset+1, r.LeaderEpoch
	}
	p.excused, e.received = false, true
	e.heardOfEnd(p, b.End)
}

func (e *Engine) accept(p *partition, r Record) {
	if c := r.Chunk; c != nil && len(c.Path) > e.MaxPath {
		r = r.refused("file.path", fmt.Sprintf("is %d bytes long; below the destination's prefix the limit is %d", len(c.Path), e.MaxPath))
	}
	if c := r.Chunk; c != nil && c.ReplyTo != "" && !e.mayReplyTo(c.ReplyTo) {
		r = r.refused("file.reply-to", fmt.Sprintf("%q does not begin with %q", c.ReplyTo, e.EventsTopic+"."))
	}
	switch {
	case r.Fault != nil:
		e.letters = append(e.letters, e.hold(p, r))
	case r.Chunk == nil:
	case r.Chunk.Cancel != "":
		e.giveUp(e.hold(p, r), r.Chunk.Cancel, true)
	default:
		e.gather(e.hold(p, r))
	}
}

func (j *jobs) mayReplyTo(topic string) bool { return strings.HasPrefix(topic, j.EventsTopic+".") }

// Observe takes in the bounds of the pipeline's partitions, and why any are missing.
func (e *Engine) Observe(bounds []Bounds, err error) {
	e.now = e.Scheduler.Now()
	e.note(&e.problems.kafka, "Kafka", err)
	if err == nil {
		e.all = len(bounds)
	}
	for _, b := range bounds {
		i, owned := e.position(b.Partition)
		if !owned {
			continue
		}
		p := e.partitions[i]
		// Records that are deleted by now may still be on their way here, so a
		// gap needs a second reading, with room for records in between.
		switch {
		case b.Start <= p.next || !e.Hungry() || !p.pausedSince.IsZero():
			p.behindAt = -1
		case p.behindAt == p.next:
			e.skipTo(p, b.Start)
		default:
			p.behindAt = p.next
		}
		e.heardOfEnd(p, b.End)
	}
}

func (e *Engine) heardOfEnd(p *partition, end int64) {
	if p.end = end; p.lag() == 0 {
		p.atEnd = e.now
	}
}

// giveUp fails the generation of a record for good.
func (e *Engine) giveUp(h *held, why string, cancelled bool) {
	e.tell(h, &wire.Op{Kind: &wire.Op_GiveUp{GiveUp: &wire.GiveUp{
		Key: wire.NewKey(h.Chunk.Generation), Reason: chunk.Shorten(why, 512), Cancelled: cancelled, ReplyTo: h.Chunk.ReplyTo,
	}}})
}

// tell settles a record once the ledger has op.
func (e *Engine) tell(h *held, op *wire.Op) {
	e.carry(func() func() {
		_, err := e.submit(e.ctx, op)
		return func() {
			if err == nil {
				e.settle(h)
			}
		}
	})
}
