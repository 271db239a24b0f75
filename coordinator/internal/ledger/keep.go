package ledger

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
	"chunkline/source/chunk"
	"chunkline/source/event"
)

// A generation that would be kept when a newer one replaces it must not be skipped either. If it is ready first, it is
// published first, and the worker that merges the newer one keeps it. If the newer one gets there first, the older is
// diverted: it stays live, is merged to its kept name, and then ends as superseded. Nothing at a kept name is ever
// replaced, so a late write there does no harm.

const (
	// defaultKeepFor applies until a worker names a time.
	defaultKeepFor = int64(30 * 24 * time.Hour)
	// pruneEvery is the longest time between two listings of all versions.
	pruneEvery = int64(time.Hour)
)

func (l *Ledger) keeping() *wire.Keeping {
	return &wire.Keeping{Versions: l.head.Keeping.GetVersions(), Duration: cmp.Or(l.head.Keeping.GetDuration(), defaultKeepFor)}
}

// setKeeping takes the settings of a worker that joins, which may be nil. If they change, a sweep applies them at once.
func (l *Ledger) setKeeping(k *wire.Keeping) {
	if k == nil || proto.Equal(k, l.head.Keeping) {
		return
	}
	if l.head.Keeping != nil && l.v4() {
		l.head.Sweep.Due, l.head.PruneDue = l.head.Clock, 0
	}
	l.head.Keeping = k
}

// placeFor returns where g is kept if the newer file takes its path before it is published.
func (l *Ledger) placeFor(g *state.Generation, newer *wire.File) wire.Place {
	if !l.v4() || g.Published {
		return wire.NotKept
	}
	return l.head.Keeping.PlaceFor(g.File, newer)
}

// newerOnes sums up the live generations that order has passed on its way to the oldest.
type newerOnes struct {
	nearest               *state.Generation
	couldGo, mayBeWritten bool
}

// toBeKept reports whether g would be kept in spite of the newer ones, to which it then adds g. If so, it may go
// ahead of them, though not to the path while a write of theirs could land. And if it has had leave to write but
// cannot go on now, it is held back, which revokes that write. passed means that it can give way to a newer one.
func (l *Ledger) toBeKept(g, first *state.Generation, newer *newerOnes) (kept, mayGo, passed bool) {
	kept = first != nil && l.placeFor(g, first.File) != wire.NotKept && l.placeFor(g, newer.nearest.File) != wire.NotKept
	passed = kept && newer.couldGo
	interrupted := g.Confirmed && (g.State != state.Merging || g.Stuck && passed)
	mayGo = kept && (g.Diversion != nil || !newer.mayBeWritten && !interrupted)
	*newer = newerOnes{g, newer.couldGo || couldGo(g), newer.mayBeWritten || g.MaybeWritten}
	return kept, mayGo, passed
}

// olderGoesFirst reports whether the path's next task is for an older generation than g.
func olderGoesFirst(p *state.Path, g *state.Generation) bool {
	_, next := nextTask(p)
	return next != nil && !next.Published && next.File.Key.Compare(g.File.Key) < 0
}

// overtake settles a live generation whose path a newer one has taken.
func (l *Ledger) overtake(p *state.Path, g *state.Generation, by *wire.File) {
	place := l.placeFor(g, by)
	if place != wire.NotKept && g.Diversion != nil {
		return
	}
	if newest := p.Newest((*state.Generation).MayHaveBeenSeen); newest != nil && newest.File.Key.Compare(by.Key) > 0 {
		by = newest.File // the reason names the one that a sender will find
	}
	if place == wire.NotKept {
		l.supersede(p, g, by)
	} else {
		divert(p, g, place, l.whySuperseded(g, by))
	}
}

// divert sends g to its kept name. Its parts are in an upload on its path, so they are read from Kafka again.
func divert(p *state.Path, g *state.Generation, place wire.Place, why string) {
	g.Diversion = &state.Diversion{Place: place, Reason: why}
	if dropUpload(p, g); g.Held() {
		releaseMarker(g)
	}
}

// sparesEdits reports whether g may have been published without this ledger knowing of it.
func (l *Ledger) sparesEdits(p *state.Path, g *state.Generation) bool {
	known := l.head.Began
	if p.Current() == nil {
		known = max(known, l.head.Forgotten)
	}
	return l.v4() && !g.Published && !g.File.Mirrored() && g.Diversion == nil &&
		(g.File.Key.Created.AsTime().Before(time.Unix(0, known)) || slices.ContainsFunc(g.Origins, l.inherited))
}

// inherited reports whether records were in Kafka before this epoch read their partition. Unlike their date, that
// holds however far their sender's clock is ahead of the coordinator's.
func (l *Ledger) inherited(o *wire.Origin) bool {
	return o.First < l.findPartition(o.Topic, o.Partition).GetInherited()
}

// planKeeping tells a merge what it needs to keep the file that it replaces, or to go to its own kept name.
func (l *Ledger) planKeeping(p *state.Path, g *state.Generation, task *wire.Task) {
	m, current := task.Merge, p.Current()
	task.Keeping, m.Diverted, m.SpareEdits = l.keeping(), g.Diversion.GetPlace(), l.sparesEdits(p, g)
	// A write whose outcome is unknown may have taken the place of the current file, or may yet.
	unheard := func(o *state.Generation) bool {
		return o != g && o.MaybeWritten && o.Diversion == nil && (current == nil || o.File.Key.Compare(current.File.Key) > 0)
	}
	m.Precious = g.Diversion == nil && p.Newest(func(o *state.Generation) bool { return o.Precious && unheard(o) }) != nil
	switch {
	case current == nil || current == g:
	case g.Diversion != nil:
		// Any number of old generations could be sent as guesses at an encrypted file.
		if !l.head.Decrypts && p.Newest(unheard) == nil {
			m.Current = copyFile(current.File).Key
		}
	default:
		m.Precious = m.Precious || current.Precious
		if size := current.File.GetSize(); size < g.File.GetSize() && !p.Lease.Whole &&
			(m.Precious || task.Keeping.PlaceFor(current.File, g.File) != wire.NotKept) {
			m.Prefix = planPrefix(g, size)
		}
	}
}

// planPrefix describes the first size bytes of a complete generation that has more.
func planPrefix(g *state.Generation, size int64) *wire.Prefix {
	f, index := g.File, size/g.File.ChunkSize
	extents := extentsIn(g, 0, index+1)
	last := extents[len(extents)-1]
	whole := append(slices.Clone(extents[:len(extents)-1]), slice(g, last, last.First, index))
	prefix := &wire.Prefix{Size: size, Crc: f.Sum(whole...).CRC}
	if last.Segment != "" {
		prefix.Piece = piecesOf(f, []*wire.Extent{slice(g, last, index, index+1)})[0]
	} else {
		prefix.Origin = copyOrigin(last.Origin)
	}
	return prefix
}

// noteKept takes in what a merge of g has done about the file that it is about to replace.
func (l *Ledger) noteKept(p *state.Path, g *state.Generation, op *wire.Confirm) {
	g.Precious = g.Precious || op.Absorbs
	kept := op.Kept
	if kept.GetObject() == nil || g.Replaces == kept.Name {
		return
	}
	g.Replaces = kept.Name
	object := kept.Object
	described := api.Generation{Path: p.Name, Created: instant(cmp.Or(object.Edited, l.head.Time)), Chunks: api.Chunks{Missing: []api.Range{}}}
	if object.Key != nil && object.Key.Created.IsValid() {
		described.ID, described.Created = object.Key.Id, object.Key.Created.AsTime()
	}
	encrypted := false
	if old := p.Find(object.Key); object.Key != nil && old != nil && !object.Altered {
		described, encrypted = l.describe(p, old), old.File.Encrypted
	}
	described.Size, described.Reason = &object.Size, reason.ReplacedBy(g.File.Key)
	l.announceKept(described, kept.Place, kept.Name, encrypted)
}

// announceKept counts a kept file and queues its event.
func (l *Ledger) announceKept(described api.Generation, place wire.Place, name string, encrypted bool) {
	described.State, described.Updated, described.Kept = event.Kept, instant(l.head.Time), name
	described.Site = l.head.Pipeline.GetDirectory()
	described.URL = l.head.Pipeline.GetDest() + "/" + name
	l.queueEvent(l.newEvent(event.TypeKept, described, encrypted))
	switch one := (&wire.Amount{Files: 1, Bytes: *described.Size}); {
	case place == wire.Beside:
		l.head.KeptBeside = add(l.head.KeptBeside, one, +1)
	case strings.HasPrefix(name, chunk.Reserved+"/"): // and not a version that the bucket itself keeps
		l.countVersions(one, +1)
	}
}

// written takes in that g is at its path, or at its kept name.
func (l *Ledger) written(p *state.Path, g *state.Generation, w *wire.Written) {
	if g.File.Removal {
		l.removed(p, g, w)
		return
	}
	if w.Kept == "" || g.Diversion == nil {
		l.publish(p, g)
		return
	}
	d := g.Diversion
	g.State, g.Kept, g.Ending = state.Superseded, w.Kept, &state.Ending{State: state.Superseded, Reason: d.Reason, Final: true}
	g.Recorded, g.Diversion, g.Delta, g.MaybeWritten = wire.Ranges{0, g.File.End.Chunks}, nil, nil, false
	l.release(p, g)
	resetBackoff(p)
	if w.Kept != p.Name {
		l.announceKept(l.describe(p, g), d.Place, w.Kept, g.File.Encrypted)
	} else if current := p.Current(); current != nil && d.Place == wire.Beside && g.File.GetSize() > 0 {
		current.Precious = true
	}
	l.recordEnd(p, g, false)
}

func (l *Ledger) countVersions(change *wire.Amount, sign int64) {
	if change != nil {
		l.head.KeptVersions = add(l.head.KeptVersions, change, sign)
	}
}

func add(to, change *wire.Amount, sign int64) *wire.Amount {
	return &wire.Amount{Files: max(0, to.GetFiles()+sign*change.Files), Bytes: max(0, to.GetBytes()+sign*change.Bytes)}
}

// pruned takes in what a sweep has left of the versions, which is nil if it did not list them.
func (l *Ledger) pruned(versions *wire.Amount) {
	if versions != nil {
		l.head.KeptVersions, l.head.PruneDue = versions, l.head.Clock+min(pruneEvery, l.keeping().Duration)
	}
}

func (l *Ledger) showKept() api.Kept {
	show := func(a *wire.Amount) api.Amount { return api.Amount{Files: a.GetFiles(), Bytes: a.GetBytes()} }
	k := l.keeping()
	return api.Kept{
		Beside: show(l.head.KeptBeside), Versions: show(l.head.KeptVersions),
		KeepVersions: int(k.Versions), KeepForSeconds: time.Duration(k.Duration).Seconds(),
	}
}
