package ledger

import (
	"bytes"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/source/event"
)

// recordEnd accounts for a generation that has just ended. Its event and its
// executors are queued by the same command, so no crash can come between.
func (l *Ledger) recordEnd(p *state.Path, g *state.Generation, restored bool) {
	if g.File.Removal {
		l.noteUnremoved(g)
		return
	}
	if g.State == state.Published || g.State == state.Failed {
		l.stir(l.mirrorOf(g))
	}
	isManifest, again := g.State == state.Published && l.isManifest(p), l.foundAgain(g)
	if !again && (g.State != state.Superseded || !l.hasEnded(g.File.Key)) {
		l.count(g, restored)
	}
	if isManifest {
		l.beginMirror(p, g)
		return
	}
	e := l.event(p, g, restored && !again)
	// A mirror's executors run for its manifest, and not for each file.
	if l.queueEvent(e); g.State == state.Published && !again && (!l.v4() || !g.File.Mirrored()) {
		l.runExecutors(e)
	}
}

// repeatEvent answers a sender that asks how a generation has ended. A manifest's answer follows a comparison.
func (l *Ledger) repeatEvent(p *state.Path, g *state.Generation) {
	switch {
	case !l.isManifest(p) || g != p.Current() || g.State != state.Published:
		l.queueEvent(l.event(p, g, false))
	case p.Mirror == nil:
		l.beginMirror(p, g)
	default:
		askMirror(p.Mirror)
	}
}

func (l *Ledger) runExecutors(e *state.QueuedEvent) {
	for _, executor := range l.head.Pipeline.GetExecutors() {
		l.addRun(&state.Run{Queued: e, Executor: executor, Due: l.head.Clock})
	}
}

// event returns the event that says how g stands. It is never changed.
func (l *Ledger) event(p *state.Path, g *state.Generation, restored bool) *state.QueuedEvent {
	kind := event.TypePublished
	switch {
	case g.State == state.Superseded:
		kind = event.TypeSuperseded
	case g.State == state.Failed:
		kind = event.TypeFailed
	case restored:
		kind = event.TypeRestored
	}
	described := l.describe(p, g)
	// A mirror's sender asks whether the site has the file, and not whether it has ever had it.
	if newer := p.Successor(g); kind == event.TypePublished && newer != nil && l.v4() && g.File.Mirrored() && newer.MayHaveBeenSeen() {
		kind, described.State, described.Reason = event.TypeSuperseded, event.Superseded, l.whySuperseded(g, newer.File)
	}
	described.Site, described.Resend = l.siteOf(g), g.File.Resend
	e := l.newEvent(kind, described, g.File.Encrypted)
	e.Event.ReplyTo = g.File.ReplyTo
	guarantee := l.guarantee()
	if !restored && (guarantee == wire.Guarantee_GUARANTEE_AT_LEAST_ONCE || guarantee == wire.Guarantee_GUARANTEE_EXACTLY_ONCE && l.v4()) {
		for _, o := range g.Origins {
			e.Origins = append(e.Origins, copyOrigin(o))
		}
	}
	return e
}

func (l *Ledger) newEvent(kind event.Type, described event.Generation, encrypted bool) *state.QueuedEvent {
	if encrypted { // a checksum would let a reader of the topic confirm a guess at the content
		described.CRC64, described.SHA256 = "", ""
	}
	told := event.New(kind, l.head.Pipeline.GetGroup(), described)
	l.scratch = appendEvent(l.scratch[:0], &told)
	return &state.QueuedEvent{Event: &wire.Event{Id: told.ID, Path: described.Path, Body: bytes.Clone(l.scratch)}}
}

// queueEvent adds an event to those that a NOTIFY task has a worker produce (maintenance.go).
// It skips the repeat that a report asks for when it has itself ended the generation.
func (l *Ledger) queueEvent(e *state.QueuedEvent) {
	waiting := l.head.Events[l.head.Notify.Lease.GetCount():]
	if n := len(waiting); n == 0 || waiting[n-1].Event.Id != e.Event.Id {
		l.head.Events = append(l.head.Events, e)
		l.holdOffsets(e, +1)
	}
}

func (l *Ledger) holdOffsets(e *state.QueuedEvent, sign int64) {
	l.paths.watermarks.change(e.Event.Path, e.Origins, sign)
}
