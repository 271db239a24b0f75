package transfer

import (
	"cmp"
	"slices"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/match"
	"chunkline/source/internal/model"
)

const (
	// minDelta is the size below which a file always goes in full. A recipe would save next to nothing, and would
	// cost a read at the destination.
	minDelta = 4 << 10
	// minByName is the size from which a file's name alone is reason to try a base. For smaller files that would
	// mostly cost a signature's loading for nothing, as with numbered photographs.
	minByName = 16 << 20
	// sparedFor is how long a replaced generation is taken as a base. That is half of what pipelines keep it for.
	sparedFor = 30 * time.Minute
)

// chooser picks the bases of a batch of files, within the journal's transaction that begins them.
type chooser struct {
	journal.Bases
	sealed bool // the sender encrypts
	now    time.Time
}

// candidate is a generation that can be a base.
type candidate struct {
	*model.Base
	shared  int // features of the sketch
	namedAs bool
}

// chooseBase makes e a delta if the journal has a base for it, and notes whether the generation that it replaces is
// to be spared. A marker always goes in full, since it needs a chunk size that leaves room for its offsets.
func (s *Session) chooseBase(t *transfer, e, previous *model.Entry, bases journal.Bases) {
	size := e.FileVersion.Size
	e.Hashed = !e.Marker && !e.Piped && (size >= minDelta || size == chunk.UnknownSize)
	c := chooser{bases, chunk.Sealed(e.ID), e.Updated}
	if t.file.Via != "" {
		// A rotated log goes in full, since it is gone by the time that its delta could fail. It is its own heir, so it
		// is a better base for its new name than what it replaces.
		e.Spared = c.toSpare(previous, false, nil)
		return
	}
	e.Spared = c.toSpare(previous, t.vacated, t.heirs)
	base := c.twin(t, e)
	if base == nil && e.Hashed {
		base = c.pick(t.sample, previous)
	}
	if base == nil || !base.Created.Before(e.Created) {
		return
	}
	// A stream cannot be sent again, so a site that lacked its base would never get it, nor any that follows.
	lender := c.Entry(base.Path)
	for _, site := range t.sites {
		if site.Admits(e.Path) && (lender.ID != base.ID || !lender.Receipt(site.Site).Answer.Arrived()) {
			s.cfg.Producer.Log.Info("sending the stream in full, since a site has not answered for its base", "path", e.Path, "base", base.Path, "site", site.Group)
			return
		}
	}
	if e.Base = base; base.Path != e.Path {
		if err := c.Lend(base.Path, base.ID); err != nil {
			s.fail(err)
		}
	}
}

// pick returns the best base for a file whose path has the given entry, or nil. The path's own last generation is the
// one that destinations are most likely to have, so another must be much more like the file.
func (c chooser) pick(f sample, previous *model.Entry) *model.Base {
	if previous.State == model.Failed {
		return nil
	}
	own, _ := c.assess(f, previous, previous.NextBase())
	var others []candidate
	var failed time.Time
	for _, path := range c.Resembling(f.Features()) {
		if path == f.file.Path {
			continue
		}
		e := c.Entry(path)
		bases := []*model.Base{e.NextBase()}
		switch {
		case e.Mirrored() && !e.Missing.IsZero():
			continue // its sites have deleted it
		case e.State == model.Failed && e.Created.After(failed):
			failed = e.Created
		case len(e.Skipped) > 0, slices.ContainsFunc(e.Receipts, func(r model.Receipt) bool { return r.Answer == model.Skipped }):
			continue // a site that leaves that path out may want this one
		case c.now.Sub(e.Created) < sparedFor:
			bases = append(bases, e.Spared)
		}
		for _, base := range bases {
			if other, related := c.assess(f, &e, base); related && (own.Base == nil || other.shared > 2*own.shared+1) {
				others = append(others, other)
			}
		}
	}
	// A relative that has failed shows that the destination lacks older ones, as when something takes files away.
	others = slices.DeleteFunc(others, func(other candidate) bool { return other.Created.Before(failed) })
	if len(others) == 0 {
		return own.Base
	}
	return slices.MaxFunc(others, func(a, b candidate) int { return cmp.Or(cmp.Compare(a.rank(), b.rank()), a.Created.Compare(b.Created)) }).Base
}

func (c candidate) rank() int {
	if c.namedAs {
		return c.shared + 1
	}
	return c.shared
}

// assess compares a file with a base, which may be nil, that an entry offers. The candidate has no Base if that
// cannot be used.
func (c chooser) assess(f sample, e *model.Entry, base *model.Base) (_ candidate, related bool) {
	// A plain recipe would give away the secret of an encrypted base.
	if base == nil || base.Secret == nil || e.Elsewhere || chunk.Sealed(base.ID) && !c.sealed {
		return candidate{}, false
	}
	outline, ok := c.Outline(base.Path, base.ID)
	if !ok {
		return candidate{}, false
	}
	found := candidate{base, match.Sketch(f.Sketch).Shared(outline.Sketch), f.Pattern != 0 && f.Pattern == outline.Pattern}
	size := f.file.Version.Size
	return found, found.shared > 0 && 3*found.shared >= min(len(f.Sketch), len(outline.Sketch)) ||
		found.namedAs && (size >= minByName || size == chunk.UnknownSize)
}

// toSpare returns the generation that an entry's successor replaces, if another path has it as its base or is about to.
func (c chooser) toSpare(previous *model.Entry, moved bool, heirs []sample) *model.Base {
	if base := previous.NextBase(); base != nil && base.Path == previous.Path {
		if moved && base.ID == previous.ID {
			base.SHA256 = previous.SHA256
			return base
		}
		outline, _ := c.Outline(base.Path, base.ID)
		if outline.Lent || slices.ContainsFunc(heirs, func(heir sample) bool {
			e := c.Entry(heir.file.Path)
			picked := c.pick(heir, &e)
			return e.FileVersion != heir.file.Version && picked != nil && picked.ID == base.ID
		}) {
			return base
		}
	}
	// The successor may be what replaces the file that this one was to spare. One of another lineage is kept anyway.
	if !previous.HasArrived() && previous.Lineage != previous.ID && (!previous.Mirrored() || previous.State != model.Sent) {
		return previous.Spared
	}
	return nil
}
