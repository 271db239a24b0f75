package engine

import (
	"cmp"
	"container/list"
	"context"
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

// Locate asks the ledger where to begin reading. It blocks, and unlike the
// other methods must not be called on the loop. committed is negative if the
// group has no offset.
func (e *Engine) Locate(ctx context.Context, a Assignment, b Bounds, committed int64) (*wire.Start, error) {
	var told *int64
	for {
		position := &wire.Position{Partition: a.wire(), LogStart: b.Start, LogEnd: b.End, Told: told}
		if committed >= 0 {
			position.Committed = new(committed)
		}
		result, err := e.submit(ctx, &wire.Op{Kind: &wire.Op_Position{Position: position}})
		if !result.GetStart().GetAgain() {
			return result.GetStart(), err
		}
		told = &result.Start.Offset
		for b, committed, err = e.Kafka.Position(ctx, a.Partition); err != nil; b, committed, err = e.Kafka.Position(ctx, a.Partition) {
			if err := e.Scheduler.Sleep(ctx, maxDelay); err != nil {
				return nil, err
			}
		}
	}
}

// Assign gives the engine a partition, to be read from where Locate said.
func (e *Engine) Assign(a Assignment, start *wire.Start, end int64) {
	e.Revoke(a.Partition)
	i, _ := e.position(a.Partition)
	e.partitions = slices.Insert(e.partitions, i, &partition{
		Assignment: a, next: start.Offset, began: start.Offset, end: end, replayUntil: start.ReplayUntil, committed: -1, behindAt: -1,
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
	if first < p.next {
		lost := p.next
		e.Assign(p.Assignment, &wire.Start{Offset: first}, b.End)
		p = e.partitions[i]
		e.reportGap(p, first, lost, wire.GapTruncated)
	}
	// Offsets may also be missing because of compaction or aborted
	// transactions. Only the partition's start tells of a loss.
	e.skipTo(p, min(first, b.Start))
	for _, r := range b.Records {
		e.accept(p, r)
		p.next = r.Offset + 1
	}
	p.excused, e.received = false, true
	e.heardOfEnd(p, b.End)
}

func (e *Engine) accept(p *partition, r Record) {
	if c := r.Chunk; c != nil && len(c.Path) > e.MaxPath {
		r = r.refused("file.path", fmt.Sprintf("is %d bytes long; below the destination's prefix the limit is %d", len(c.Path), e.MaxPath))
	}
	if c := r.Chunk; c != nil && c.ReplyTo != "" && !strings.HasPrefix(c.ReplyTo, e.EventsTopic+".") {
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
	if p.end = max(p.end, end); p.lag() == 0 {
		p.atEnd = e.now
	}
}

// skipTo moves past records that Kafka has deleted.
func (e *Engine) skipTo(p *partition, start int64) {
	if unread := max(p.next, p.replayUntil); unread < start {
		e.reportGap(p, unread, start, wire.GapDeleted)
	}
	p.next = max(p.next, start)
}

// reportGap keeps commits from passing the gap until the ledger knows of it.
func (e *Engine) reportGap(p *partition, first, end int64, why string) {
	e.Log.Error("records were lost from Kafka", "topic", p.Topic, "partition", p.Number, "from", first, "to", end, "reason", why)
	e.tell(e.hold(p, Record{Offset: p.next}), &wire.Op{Kind: &wire.Op_Gap{Gap: &wire.Gap{Partition: p.wire(), First: first, End: end, Reason: why}}})
}

// giveUp fails the generation of a record for good.
func (e *Engine) giveUp(h *held, why string, cancelled bool) {
	e.tell(h, &wire.Op{Kind: &wire.Op_GiveUp{GiveUp: &wire.GiveUp{
		Key: wire.NewKey(h.Chunk.Generation), Reason: chunk.Shorten(why, 512), Cancelled: cancelled,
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
