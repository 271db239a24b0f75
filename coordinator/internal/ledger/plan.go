package ledger

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
)

// Long work is leased in pages, so that a task stays small and what it
// achieved outlives its holder.
const (
	maxMissingParts = 32
	maxPieces       = 8192
	maxRestoreRuns  = 1024
)

func newTask(lease *state.Lease) *wire.Task {
	return &wire.Task{Kind: lease.Kind, Token: lease.Token, Lease: lease.Duration}
}

// pathTask describes the work of a path's lease. The task shares no memory
// with the ledger.
func (l *Ledger) pathTask(p *state.Path) *wire.Task {
	task := newTask(p.Lease)
	task.Path, task.Abort, task.Suspect, task.ListEnds = p.Name, slices.Clone(p.Aborts), suspect(p), p.Lease.Search
	if task.ListEnds {
		task.Bases = l.soughtBases(p)
	}
	if task.Kind == wire.Task_KIND_COMPARE {
		l.planCompare(p, task)
	}
	if p.Lease.Key == nil {
		return task
	}
	g := p.Find(p.Lease.Key)
	switch {
	case g == nil || !g.Live() || g.Ending != nil:
		task.Kind = wire.Task_KIND_UNSPECIFIED
		return task
	case task.Kind == wire.Task_KIND_RESTORE:
		task.Restore = planRestore(g)
		task.Restore.WithoutBase = l.v4() && !g.Published && !l.mayReadBase(p, g)
		task.Restore.OnlyRecipes = g.Delta.GetRecipe()
	case p.Lease.Whole, g.File.Removal:
		task.Merge = &wire.Merge{}
	case g.Complete():
		task.Merge = planMerge(g, 1)
	default:
		task.Kind = wire.Task_KIND_UNSPECIFIED
	}
	if task.Merge != nil {
		task.Merge.Occupied = g.UnknownWrite != 0 || p.Current() != nil
		l.planKeeping(p, g, task)
	}
	task.File = copyFile(g.File)
	return task
}

// planMerge plans the parts from the given one on.
func planMerge(g *state.Generation, from int32) *wire.Merge {
	f := g.File
	stripeSize := f.Stripe * f.ChunkSize
	m := &wire.Merge{Multipart: f.GetSize() > stripeSize || len(g.Parts) > 0, Upload: g.Upload}
	missing, pieces := 0, 0
	for number := from; number == 1 || int64(number-1)*stripeSize < f.GetSize(); number++ {
		first, end := stripeOf(g, number)
		plan := &wire.PartPlan{Number: number, Size: f.Span(first, end)}
		if part := g.Parts[number]; part != nil {
			plan.Etag, plan.Crc = part.Etag, part.Crc
		} else {
			if missing == maxMissingParts || pieces >= maxPieces {
				m.More = true
				break
			}
			extents := extentsIn(g, first, end)
			plan.Crc, plan.Pieces = f.Sum(extents...).CRC, piecesOf(f, extents)
			missing, pieces = missing+1, pieces+len(plan.Pieces)
		}
		m.Parts = append(m.Parts, plan)
	}
	return m
}

// piecesOf returns what to read for the extents, joining those that lie next
// to each other in one segment.
func piecesOf(f *wire.File, extents []*wire.Extent) []*wire.Piece {
	var pieces []*wire.Piece
	for len(extents) > 0 {
		start, n := extents[0], 1
		for n < len(extents) && extents[n].Segment == start.Segment &&
			extents[n].Offset == start.Offset+f.Span(start.First, extents[n].First) {
			n++
		}
		if sum := f.Sum(extents[:n]...); sum.Size > 0 {
			pieces = append(pieces, &wire.Piece{Segment: start.Segment, Offset: start.Offset, Size: sum.Size, Crc: sum.CRC})
		}
		extents = extents[n:]
	}
	return pieces
}

// planRestore narrows the stretch of Kafka to read where the lost chunks'
// extents are still known.
func planRestore(g *state.Generation) *wire.Restore {
	wanted := g.RecordedChunks().Minus(g.Staged).Head(maxRestoreRuns)
	plan := &wire.Restore{Wanted: wanted}
	unknown := slices.Clone(wanted)
	for first, end := range wanted.Runs() {
		for _, e := range extentsIn(g, first, end) {
			plan.Origins = widen(plan.Origins, e.Origin)
			unknown = unknown.Without(e.First, e.End())
		}
	}
	for _, o := range g.Origins {
		switch {
		case len(unknown) > 0:
			plan.Origins = widen(plan.Origins, o)
		case o.LeaderEpoch != nil && !slices.ContainsFunc(plan.Origins, func(narrow *wire.Origin) bool { return proto.Equal(narrow, o) }):
			// It is read only if a truncation took the chunks, and may have them from a resend.
			plan.Origins = append(plan.Origins, copyOrigin(o))
		}
	}
	return plan
}

// planPage returns the plan that a confirmed holder asked for. It is nil if
// some of the file has been lost since the lease was granted.
func (l *Ledger) planPage(op *wire.Confirm) *wire.Merge {
	p := l.paths.leases[op.Token]
	if g := p.Find(p.Lease.Key); g.Complete() {
		return planMerge(g, op.NextPart)
	}
	return nil
}
