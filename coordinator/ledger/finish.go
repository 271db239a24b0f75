package ledger

import (
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledger/internal/state"
	"chunkline/source/chunk"
)

// confirm gives the holder of a merge leave to write. It is in the log so that
// it is ordered against a lapse, and so that a lapse knows whether to doubt.
func (l *Ledger) confirm(op *wire.Confirm) bool {
	p := l.paths.leases[op.Token]
	if p == nil || p.Lease.Kind != wire.Task_KIND_MERGE {
		return false
	}
	g := find(p, p.Lease.Key)
	// An upload that the ledger does not know could not be revoked.
	if g == nil || !live(g) || g.Ending != nil || op.Upload != "" && op.Upload != g.Upload {
		return false
	}
	p.Lease.Confirmations++
	g.Attempted = true
	return true
}

func (l *Ledger) lapse(op *wire.Lapse) {
	l.finishChore(&wire.Finish{Token: op.Token})
	l.finishRun(&wire.Finish{Token: op.Token, Outcome: &wire.Finish_Trouble{Trouble: &wire.Trouble{Reason: "its worker stopped answering"}}})
	p := l.paths.leases[op.Token]
	if p == nil || p.Lease.Confirmations != op.Confirmations {
		return
	}
	l.edit(p.Name, func(p *state.Path) {
		lease := p.Lease
		p.Lease = nil
		l.giveBack(p, lease)
		if lease.Confirmations == 0 {
			return
		}
		if g := find(p, lease.Key); g != nil && live(g) {
			g.Doubt = lease.Token
		}
		p.Rechecks = nil
		for _, n := range recheckLeases {
			p.Rechecks = append(p.Rechecks, l.head.Clock+l.leases(n))
		}
	})
}

// giveBack returns to the path the requests that a lease did not satisfy.
func (l *Ledger) giveBack(p *state.Path, lease *state.Lease) {
	p.Replay = p.Replay || lease.Replay
	p.Tidy = p.Tidy || lease.Tidy
	if lease.Recheck {
		l.recheckNow(p)
	}
}

func (l *Ledger) recheckNow(p *state.Path) {
	if len(p.Rechecks) == 0 || p.Rechecks[0] > l.head.Clock {
		p.Rechecks = slices.Insert(p.Rechecks, 0, l.head.Clock)
	}
}

// finish ends a lease, and returns the view of the generation that op names.
func (l *Ledger) finish(op *wire.Finish) []*wire.View {
	l.finishChore(op)
	l.finishRun(op)
	if p := l.paths.leases[op.Token]; p != nil {
		l.edit(p.Name, func(p *state.Path) { l.finishLease(p, op) })
		if op.Key != nil && op.Key.Path == p.Name && atRest(p) {
			return []*wire.View{view(find(p, op.Key))} // nothing is in doubt, so it can stay sealed
		}
	}
	if op.Key == nil {
		return nil
	}
	return []*wire.View{l.editGeneration(op.Key, func(p *state.Path, g *state.Generation) {
		// A report that comes after its lease lapsed still settles the doubt.
		if op.GetWritten() != nil && g.Doubt == op.Token && op.Token != 0 {
			l.publish(p, g)
		}
	})}
}

func (l *Ledger) finishLease(p *state.Path, op *wire.Finish) {
	lease := p.Lease
	p.Lease = nil
	p.Aborts = slices.DeleteFunc(p.Aborts, func(id string) bool { return slices.Contains(op.Aborted, id) })
	g := first(p, func(g *state.Generation) bool {
		return live(g) && lease.Key != nil && g.File.Key.Compare(lease.Key) == 0
	})

	switch outcome := op.Outcome.(type) {
	case *wire.Finish_Written:
		if g != nil && lease.Confirmations > 0 {
			if g.Upload == outcome.Written.Upload {
				g.Upload = "" // completed, so there is nothing to abort
			}
			l.publish(p, g)
			if l.v3() {
				l.head.LastWritten = max(l.head.LastWritten, lease.Token)
			}
		}
	case *wire.Finish_Looked:
		clearSetbacks(p)
		l.looked(p, lease, outcome.Looked.Object)
	case *wire.Finish_Damage:
		if g != nil {
			l.damaged(p, g, outcome.Damage)
		}
		l.setback(p, "staged data was lost or damaged, and is being read from Kafka again")
	case *wire.Finish_Trouble:
		l.troubled(p, g, lease, outcome.Trouble)
	case *wire.Finish_Done:
		if lease.Kind == wire.Task_KIND_TIDY {
			clearSetbacks(p)
		} else if g != nil {
			l.refetched(p, g, outcome.Done)
		}
	default:
		l.giveBack(p, lease)
	}
}

// looked draws the conclusions from what is at the destination, which is nil
// for nothing.
func (l *Ledger) looked(p *state.Path, lease *state.Lease, object *wire.Object) {
	for _, g := range p.Generations {
		// With its upload aborted and its signed request expired, a lapsed
		// holder can no longer write, so this look has the last word.
		if len(p.Aborts) == 0 && g.Upload == "" {
			g.Doubt = 0
		}
		if g.Inherited && live(g) {
			adoptEnd(g, object)
		}
		published := current(p)
		switch {
		case object.Is(g.File) && g.State != state.State_STATE_PUBLISHED &&
			(published == nil || g.File.Key.Compare(published.File.Key) >= 0):
			l.publish(p, g)
		case object.Supersedes(g.File) && live(g):
			l.supersede(p, g, object.Key)
		}
	}
	g := current(p)
	if g == nil || g.State != state.State_STATE_PUBLISHED || object.Is(g.File) || object.Supersedes(g.File) {
		return
	}
	// Unasked, only an older generation is replaced: a missing object may have
	// been taken by its consumer.
	if lease.Replay || object.GetKey() != nil && object.Key.Compare(g.File.Key) < 0 {
		l.reopen(p, g)
	}
}

// adoptEnd takes from the object of g what g's last chunk would have told.
func adoptEnd(g *state.Generation, object *wire.Object) {
	f := g.File
	if f.End != nil || f.ChunkSize == 0 || object.GetKey() == nil || object.Key.Compare(f.Key) != 0 ||
		object.Size < 0 || object.Size > chunk.MaxFileSize || f.Size != nil && *f.Size != object.Size {
		return
	}
	f.Size = new(object.Size)
	f.End = &wire.End{Chunks: max(1, (object.Size+f.ChunkSize-1)/f.ChunkSize), Crc: object.GetCrc()}
}

func (l *Ledger) damaged(p *state.Path, g *state.Generation, d *wire.Damage) {
	for _, name := range d.Segments {
		l.loseSegment(g, name)
	}
	if d.Upload == "" || d.Upload != g.Upload {
		return
	}
	for _, number := range d.Parts {
		losePart(g, number)
	}
	if len(d.Parts) == 0 {
		dropUpload(p, g)
		g.SegmentsOnly = true
	}
}

func (l *Ledger) refetched(p *state.Path, g *state.Generation, done *wire.Done) {
	lost := wire.Ranges(g.Recorded).Minus(g.Staged)
	kept := slices.Clone(lost)
	for first, end := range wire.Ranges(done.Gone).Runs() {
		kept = kept.Without(first, end)
	}
	if gone := lost.Minus(kept); len(gone) > 0 {
		g.Recorded = wire.Ranges(g.Recorded).Minus(gone)
		g.Suspicion = "Kafka no longer has chunks " + gone.String()
		if done.Truncated {
			g.Suspicion += ": " + wire.GapDiverged
		}
		l.lose(p, g, g.Suspicion)
	}
	clearSetbacks(p) // a merge finds damage a segment at a time, and must not slow with each
}
