package ledger

import (
	"slices"
	"sort"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
	"chunkline/source/chunk"
)

// overlap returns the positions of g's extents that touch the chunks [first, end).
func overlap(g *state.Generation, first, end int64) (i, j int) {
	i = sort.Search(len(g.Extents), func(i int) bool { return g.Extents[i].End() > first })
	j = sort.Search(len(g.Extents), func(j int) bool { return g.Extents[j].First >= end })
	return i, max(i, j)
}

func extentsIn(g *state.Generation, first, end int64) []*wire.Extent {
	i, j := overlap(g, first, end)
	return g.Extents[i:j]
}

// stripeOf returns the chunks of a part.
func stripeOf(g *state.Generation, part int32) (first, end int64) {
	return g.File.StripeChunks(g.File.Stripe, int64(part)-1)
}

// contradiction says how reported extents disagree with what is known of g, or returns "".
func contradiction(g *state.Generation, reported []*wire.Extent) string {
	f, end := g.File, g.RecordedChunks().End()
	for n, e := range reported {
		end = max(end, e.End())
		// A report is sorted, so it can contradict itself only between neighbours.
		for _, known := range slices.Concat(extentsIn(g, e.First, e.End()), reported[max(0, n-1):n]) {
			for i := max(e.First, known.First); i < min(e.End(), known.End()); i++ {
				if e.Crcs[i-e.First] != known.Crcs[i-known.First] {
					return reason.TwoContents(i)
				}
			}
		}
	}
	switch {
	case f.End != nil && end > f.End.Chunks:
		return reason.PastLastChunk(end-1, f.End.Chunks-1)
	case f.Size != nil && (end-1)*f.ChunkSize > *f.Size:
		return reason.PastSize(end-1, *f.Size)
	case max(f.GetSize(), f.Span(0, end)) > chunk.MaxStripes*f.Stripe*f.ChunkSize:
		return reason.TooLarge(f.Stripe * f.ChunkSize)
	}
	return ""
}

// recordChunks records that e's chunks exist, and where in Kafka they are.
func recordChunks(g *state.Generation, e *wire.Extent) {
	g.Recorded = g.RecordedChunks().With(e.First, e.End())
	g.Origins = widen(g.Origins, e.Origin)
}

// recordUnstaged records chunks that are read from Kafka again when they are needed.
func (l *Ledger) recordUnstaged(g *state.Generation, first, end int64, origin *wire.Origin) {
	fresh := !g.RecordedChunks().Covers(first, end)
	g.Recorded, g.Origins = g.RecordedChunks().With(first, end), widen(g.Origins, origin)
	if fresh && g.Live() {
		l.clearStall(g)
		l.progressed(g)
	}
}

// noteDuplicates records where Kafka has further copies of staged chunks. After a
// truncation, those may be its only ones.
func (l *Ledger) noteDuplicates(g *state.Generation, extents []*wire.Extent) {
	for _, e := range extents {
		if l.v3() && g.StagedChunks().Touches(e.First, e.End()) {
			g.Origins = widen(g.Origins, e.Origin)
		}
	}
}

// widen returns origins, one for each partition, grown to include o.
func widen(origins []*wire.Origin, o *wire.Origin) []*wire.Origin {
	for _, known := range origins {
		if known.Partition == o.Partition && known.Topic == o.Topic {
			if known.First = min(known.First, o.First); o.Last > known.Last {
				known.Last, known.LeaderEpoch = o.Last, o.LeaderEpoch
			}
			return origins
		}
	}
	return append(origins, copyOrigin(o))
}

// stage records the chunks of e that are not yet staged as being in the given
// segment, or with none, in their part.
func (l *Ledger) stage(g *state.Generation, e *wire.Extent, segment string) {
	e.Segment = segment
	for first, end := range g.StagedChunks().Gaps(e.First, e.End()).Runs() {
		for first < end {
			stop := min(end, (first/g.File.Stripe+1)*g.File.Stripe)
			piece := slice(g, e, first, stop)
			insert(g, piece)
			l.link(piece)
			fresh := !g.RecordedChunks().Covers(first, stop) // as opposed to restored
			if recordChunks(g, piece); fresh {
				l.clearStall(g)
			}
			g.Staged = g.StagedChunks().With(first, stop)
			l.progressed(g)
			first = stop
		}
	}
}

func slice(g *state.Generation, e *wire.Extent, first, end int64) *wire.Extent {
	return &wire.Extent{
		First: first, Crcs: slices.Clone(e.Crcs[first-e.First : end-e.First]), Origin: e.Origin,
		Segment: e.Segment, Offset: e.Offset + (first-e.First)*g.File.ChunkSize,
	}
}

// insert puts e in the place of whatever lost extents say of its chunks.
func insert(g *state.Generation, e *wire.Extent) {
	i, j := overlap(g, e.First, e.End())
	run := []*wire.Extent{e}
	if i < j {
		if before := g.Extents[i]; before.First < e.First {
			run = slices.Insert(run, 0, slice(g, before, before.First, e.First))
		}
		if after := g.Extents[j-1]; after.End() > e.End() {
			run = append(run, slice(g, after, e.End(), after.End()))
		}
	}
	g.Extents = slices.Replace(g.Extents, i, j, run...)
}

// losePart makes a part's chunks lost. Their extents stay, to guide the restore.
func losePart(g *state.Generation, number int32) {
	if g.Parts[number] != nil {
		delete(g.Parts, number)
		g.Staged = g.StagedChunks().Without(stripeOf(g, number))
	}
}

func (l *Ledger) loseSegment(g *state.Generation, name string) {
	for _, e := range g.Extents {
		if e.Segment == name && name != "" {
			l.unlink(e)
			g.Staged = g.StagedChunks().Without(e.First, e.End())
		}
	}
}

// dropUpload gives up g's upload with its parts, and has it aborted.
func dropUpload(p *state.Path, g *state.Generation) {
	if g.Upload != "" && !slices.Contains(p.Aborts, g.Upload) {
		p.Aborts = append(p.Aborts, g.Upload)
	}
	for number := range g.Parts {
		losePart(g, number)
	}
	g.Upload = ""
}
