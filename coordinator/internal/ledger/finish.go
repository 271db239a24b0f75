package ledger

import (
	"cmp"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
	"chunkline/source/chunk"
)

// confirm gives the holder of a merge permission to write. It is in the log so that
// it is ordered against the lease's expiry, and so that the expiry knows whether a write may land.
func (l *Ledger) confirm(op *wire.Confirm) bool {
	p := l.paths.leases[op.Token]
	if p == nil || p.Lease.Kind != wire.Task_KIND_MERGE {
		return p != nil && p.Lease.Kind == wire.Task_KIND_COMPARE && op.NextPart == 0 // which writes no file, and so is not counted
	}
	g := p.Find(p.Lease.Key)
	// An upload that the ledger does not know could not be revoked.
	if g == nil || !g.Live() || g.Ending != nil || op.Upload != "" && op.Upload != g.Upload || op.Diverted != (g.Diversion != nil) {
		return false
	}
	if (g.Behind || g.Deferred) && p.Lease.Confirmations == 0 { // a write that has begun may go on
		return false
	}
	p.Lease.Confirmations++
	g.Confirmed = true
	l.noteKept(p, g, op)
	return true
}

func (l *Ledger) expireLease(op *wire.LeaseExpiry) {
	l.finishMaintenance(&wire.Finish{Token: op.Token})
	l.finishRun(&wire.Finish{Token: op.Token, Outcome: &wire.Finish_TaskError{TaskError: &wire.TaskError{Reason: reason.WorkerSilent}}})
	p := l.paths.leases[op.Token]
	if p == nil || p.Lease.Confirmations != op.Confirmations {
		return
	}
	l.edit(p.Name, func(p *state.Path) {
		lease := p.Lease
		p.Lease = nil
		l.requeue(p, lease)
		if lease.Confirmations == 0 {
			return
		}
		if g := p.Find(lease.Key); g != nil && g.Live() {
			g.UnknownWrite, g.MaybeWritten = lease.Token, l.v4()
		}
		p.Rechecks = nil
		for _, n := range recheckLeases {
			p.Rechecks = append(p.Rechecks, l.head.Clock+l.leases(n))
		}
	})
}

// requeue returns to the path the requests that a lease did not satisfy.
func (l *Ledger) requeue(p *state.Path, lease *state.Lease) {
	p.Replay = p.Replay || lease.Replay
	p.Cleanup = p.Cleanup || lease.Cleanup
	if lease.Kind == wire.Task_KIND_COMPARE {
		p.Mirror.Stirred = true
	}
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
	l.finishMaintenance(op)
	l.finishRun(op)
	if p := l.paths.leases[op.Token]; p != nil {
		l.edit(p.Name, func(p *state.Path) { l.finishLease(p, op) })
		if op.Key != nil && op.Key.Path == p.Name && inactive(p) {
			return []*wire.View{view(p.Find(op.Key))} // no write has an unknown outcome, so the path need not be edited again
		}
	}
	if op.Key == nil {
		return nil
	}
	return []*wire.View{l.editGeneration(op.Key, func(p *state.Path, g *state.Generation) {
		// A report that comes after its lease expired still tells the outcome of its write.
		if op.GetWritten() != nil && g.UnknownWrite == op.Token && op.Token != 0 {
			l.written(p, g, op.GetWritten())
		}
	})}
}

func (l *Ledger) finishLease(p *state.Path, op *wire.Finish) {
	lease := p.Lease
	p.Lease = nil
	p.Aborts = slices.DeleteFunc(p.Aborts, func(id string) bool { return slices.Contains(op.Aborted, id) })
	g := p.Newest(func(g *state.Generation) bool {
		return g.Live() && lease.Key != nil && g.File.Key.Compare(lease.Key) == 0
	})

	// An upload that is gone, or whose file is not there, may have been completed and its file taken.
	if g != nil && lease.Confirmations > 0 && op.GetDamage().GetUpload() != "" && len(op.GetDamage().Parts) == 0 {
		g.MaybeWritten = l.v4()
	}
	switch outcome := op.Outcome.(type) {
	case *wire.Finish_Written:
		if g != nil && (lease.Confirmations > 0 || outcome.Written.Kept != "") {
			if g.Upload == outcome.Written.Upload {
				g.Upload = "" // completed, so there is nothing to abort
			}
			l.written(p, g, outcome.Written)
			l.countVersions(op.Discarded, -1)
			if l.v3() {
				l.head.LastWritten = max(l.head.LastWritten, lease.Token)
			}
		}
	case *wire.Finish_Stat:
		resetBackoff(p)
		l.applyStat(p, lease, outcome.Stat.Object)
		l.answerAsks(p)
		l.beginSearch(p, lease, outcome.Stat)
	case *wire.Finish_Compared:
		l.compared(p, lease, op.Key, outcome.Compared)
	case *wire.Finish_Damage:
		if g != nil {
			l.damaged(p, g, outcome.Damage)
		}
		l.backOff(p, reason.Restoring)
	case *wire.Finish_TaskError:
		l.taskFailed(p, g, lease, outcome.TaskError)
	case *wire.Finish_Done:
		if lease.Kind == wire.Task_KIND_CLEANUP {
			resetBackoff(p)
		} else if g != nil {
			l.restoredFromKafka(p, g, outcome.Done)
		}
	default:
		l.requeue(p, lease)
	}
}

// applyStat draws the conclusions from what is at the destination, which is nil
// for nothing.
func (l *Ledger) applyStat(p *state.Path, lease *state.Lease, object *wire.Object) {
	askedByOperator := p.ReadBack
	p.ReadBack = p.ReadBack && p.Replay // it stays for a replay that has yet to be leased
	for _, g := range p.Generations {
		// With its upload aborted and its signed request expired, an expired
		// holder can no longer write, so this stat has the last word.
		if len(p.Aborts) == 0 && g.Upload == "" {
			g.UnknownWrite = 0
		}
		if object.GetKey() != nil && l.v4() {
			l.noteObject(g, object)
		}
		if g.Live() && (g.Rechecked || g.Delta.GetWaiting()) {
			adoptEnd(g, object)
		}
		published := p.Current()
		switch {
		case object.Is(g.File) && g.State != state.Published &&
			(published == nil || g.File.Key.Compare(published.File.Key) >= 0):
			l.publish(p, g)
		case object.Supersedes(g.File) && g.Live():
			found := &wire.File{Key: object.Key, Lineage: object.Lineage, Size: &object.Size, Piped: g.File.Piped}
			l.overtake(p, g, cmp.Or(p.Find(object.Key).GetFile(), found))
		case g.Live() && lease.Key.Compare(g.File.Key) == 0 && l.sparesEdits(p, g) && object.MayBeEditOf(g.File):
			divert(p, g, cmp.Or(l.placeFor(g, &wire.File{}), wire.ForAWhile), reason.Edited)
		}
	}
	g := p.Current()
	if g == nil || g.State != state.Published || object.Is(g.File) || object.Supersedes(g.File) {
		return
	}
	// Unasked, only an older generation is replaced: a missing object may have
	// been taken by its consumer. Only an operator's replay undoes an edit.
	if lease.Replay && (askedByOperator || !object.MayBeEditOf(g.File)) || object.GetKey() != nil && object.Key.Compare(g.File.Key) < 0 {
		l.reopen(p, g)
	}
}

// noteObject takes in what it means for g that an object with a key is at its path.
//
// If the object is g's and this ledger never wrote it, nothing shows that g's records are the ones
// that it was made of. It counts as encrypted, so that its checksum and its bytes stay secret.
func (l *Ledger) noteObject(g *state.Generation, object *wire.Object) {
	if d := g.Delta; d != nil && !d.Recipe {
		d.Found = d.Proven && object.Key.Compare(d.Base) == 0
	}
	if l.head.Decrypts && !g.MaybeWritten && !g.Published && object.Key.Compare(g.File.Key) == 0 {
		g.Adopted, g.File.Encrypted = true, true
		if end := g.File.End; end != nil && object.Crc != nil { // comparing them would confirm a guess
			end.Crc = *object.Crc
		}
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

func (l *Ledger) restoredFromKafka(p *state.Path, g *state.Generation, done *wire.Done) {
	lost, gone := g.RecordedChunks().Minus(g.Staged), wire.Ranges(nil).Union(done.Gone) // Union puts a worker's runs in order
	switch gone = lost.Intersect(gone); {
	case len(gone) == 0 || g.Waits(): // what was found counts no longer, so it is read again in its turn
	case done.BaseDiffers && !g.Published:
		l.refuseDelta(p, g)
	default:
		g.Recorded = g.RecordedChunks().Minus(gone)
		g.StallReason = reason.GoneFromKafka(gone, done.Truncated)
		l.failResendable(p, g, g.StallReason)
	}
	resetBackoff(p) // a merge finds damage a segment at a time, and must not slow with each
}
