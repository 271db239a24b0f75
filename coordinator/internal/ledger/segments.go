package ledger

import (
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
)

func (l *Ledger) segment(op *wire.Segment) []*wire.View {
	// A known segment's report is a repeat, and one behind the cut-off may have
	// been swept. Either counts only as chunks seen.
	_, known := l.segments[op.Name]
	usable := !known && !l.behindCutoff(op.Name)

	// The segment holds a reference to itself meanwhile, so that it becomes
	// garbage once, and also if nothing in it is of use.
	self := &wire.Extent{}
	if usable {
		self.Segment = op.Name
	}
	l.link(self)
	defer l.unlink(self)

	views := make([]*wire.View, len(op.Reports))
	for i, r := range op.Reports {
		views[i] = l.report(r, func(_ *state.Path, g *state.Generation) {
			for _, e := range r.Extents {
				if usable {
					l.stage(g, e, op.Name)
				}
			}
		})
	}
	return views
}

// behindCutoff reports whether a whole round has passed since the segment was
// named. The round rises as a sweep is granted, so the cut-off is committed
// before anything behind it is deleted.
func (l *Ledger) behindCutoff(name string) bool {
	epoch, round, ok := wire.ParseSegmentName(name)
	return ok && (epoch != l.head.Epoch || round+1 < l.head.Round)
}

func (l *Ledger) link(e *wire.Extent) {
	if e.Segment != "" {
		l.segments[e.Segment]++
	}
}

func (l *Ledger) unlink(e *wire.Extent) {
	if e.Segment == "" {
		return
	}
	if l.segments[e.Segment]--; l.segments[e.Segment] == 0 {
		l.head.Garbage = append(l.head.Garbage, e.Segment)
	}
	e.Segment, e.Offset = "", 0
}

// orphans picks out what can be deleted. The worker lists the store first and
// asks afterwards, and a generation is announced before its upload is created,
// so an upload's possible owners are all known by now.
func (l *Ledger) orphans(found *wire.Leftovers) *wire.Leftovers {
	orphans := &wire.Leftovers{}
	for _, token := range found.Drafts {
		if l.paths.leases[token] == nil { // a token is never given out again
			orphans.Drafts = append(orphans.Drafts, token)
		}
	}
	for _, name := range found.Segments {
		if _, known := l.segments[name]; !known && l.behindCutoff(name) {
			orphans.Segments = append(orphans.Segments, name)
		}
	}
	for _, u := range found.Uploads {
		p := l.paths.peek(u.Path)
		owner := p.Newest(func(g *state.Generation) bool {
			return g.Live() && (g.Upload == u.Id || g.Upload == "" && g.MayHaveUploads())
		})
		// An upload on a path that the ledger does not know is someone else's.
		if p != nil && owner == nil {
			orphans.Uploads = append(orphans.Uploads, u)
		}
	}
	return orphans
}
