package ledger

import (
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// viewRuns bounds a view's list of staged chunks, which only saves work.
const viewRuns = 64

func view(g *state.Generation) *wire.View {
	if g == nil || g.Closed() {
		return &wire.View{Verdict: wire.View_VERDICT_ENDED, Settled: true}
	}
	v := &wire.View{
		Verdict: wire.View_VERDICT_LIVE, Stripe: g.File.Stripe, Upload: g.Upload,
		SegmentsOnly: g.SegmentsOnly || g.Diversion != nil, Staged: g.StagedChunks().Head(viewRuns),
	}
	if !g.Live() || g.Shelved {
		v.Verdict = wire.View_VERDICT_FAILED
	}
	if g.Complete() {
		v.Waits = whyWaiting(g)
	}
	return v
}

// viewAt is the view for a worker that is about to stage chunks of g.
func viewAt(p *state.Path, g *state.Generation) *wire.View {
	v := view(g)
	v.OlderGoesFirst = v.Verdict == wire.View_VERDICT_LIVE && slices.ContainsFunc(p.Generations, func(o *state.Generation) bool {
		return o.Live() && o.Diversion == nil && (!o.Behind || o.Confirmed) && o.File.Key.Compare(g.File.Key) < 0
	})
	return v
}

// report takes in what a worker says of a generation. If the generation is
// live and the report agrees with what is known, record is called to note where its chunks are.
func (l *Ledger) report(r *wire.Report, record func(*state.Path, *state.Generation)) (v *wire.View) {
	l.edit(r.File.Key.Path, func(p *state.Path) {
		if l.needsNoGeneration(p, r) {
			v = view(nil)
			return
		}
		g, rejection := l.admit(p, r.File)
		if rejection != nil {
			v = &wire.View{Verdict: wire.View_VERDICT_REJECTED, Rejection: rejection}
			return
		}
		if !l.joinsAttempt(p, g, r.File) {
			if v = view(nil); !g.Live() && asksForReceipt(r) {
				l.repeatEvent(p, g)
			}
			return
		}
		hadEnded := !g.Live()
		l.applyReport(p, g, r)
		l.noteSource(g.File)
		// Its size may show that it need not be kept after all, and if it is reopened, a newer one may have its path.
		if g.Diversion != nil || l.v4() && hadEnded && g.Live() {
			l.advance(p)
		}
		if g.Shelved {
			for _, e := range r.Extents {
				l.recordUnstaged(g, e.First, e.End(), e.Origin)
			}
		} else if record != nil && g.Live() && g.Ending == nil {
			record(p, g)
		}
		l.noteDuplicates(g, r.Extents)
		l.advance(p)
		if g.State == state.Receiving {
			l.recheckIfOlder(p, g)
		}
		v = viewAt(p, g)
		v.Settled = v.Verdict != wire.View_VERDICT_LIVE || within(r.Extents, g.Staged)
	})
	return v
}

// needsNoGeneration reports whether r is of a generation that has ended and that its path has forgotten, and can be
// answered without admitting it again.
func (l *Ledger) needsNoGeneration(p *state.Path, r *wire.Report) bool {
	if r.File.Resend == 0 {
		return l.trimmed(p, r.File.Key) && !asksForReceipt(r)
	}
	delivered := l.deliveredBefore(p, r.File)
	if delivered && asksForReceipt(r) {
		l.repeatDelivery(p, r.File)
	}
	return delivered
}

// trimmed reports whether a generation has ended, and newer ones have pushed it out of its path.
func (l *Ledger) trimmed(p *state.Path, key *wire.Key) bool {
	return l.hasEnded(key) && p.Find(key) == nil && len(p.Generations) > 0 && p.Generations[0].File.Key.Compare(key) > 0
}

// asksForReceipt reports whether r has a generation's last chunk, which is how a
// sender asks for a receipt that it missed.
func asksForReceipt(r *wire.Report) bool {
	return !r.Repeated && r.File.End != nil && len(r.Extents) > 0 && r.Extents[len(r.Extents)-1].End() == r.File.End.Chunks
}

func within(extents []*wire.Extent, set wire.Ranges) bool {
	return !slices.ContainsFunc(extents, func(e *wire.Extent) bool { return !set.Covers(e.First, e.End()) })
}

// applyReport checks a report against g, and reopens g if the report calls for it.
func (l *Ledger) applyReport(p *state.Path, g *state.Generation, r *wire.Report) {
	if g.File.ChunkSize == 0 {
		g.File = r.File
		g.File.Stripe = g.File.LegalStripe()
	}
	if r.Replay && g == p.Current() && !p.HasLive() && g.Closed() {
		p.Replay = true
	}
	if !g.Live() && !redelivered(g, r.Extents) {
		defer l.resent(p, g, r)
	}
	if g.Closed() {
		return
	}
	var err error
	if g.File, err = g.File.Learn(r.File); err != nil {
		l.failPermanently(p, g, reason.Conflict(err.Error()))
		return
	}
	if why := contradiction(g, r.Extents); why != "" {
		l.failPermanently(p, g, why)
		return
	}
	if g.Ending == nil {
		return
	}
	if l.successor(p, g) != nil {
		g.Ending.Final = true
		return
	}
	if g.Live() && len(r.Extents) > 0 || r.Replay || l.repairs(g, r.Extents) {
		l.reopen(p, g)
		return
	}
	// The worker will commit these chunks' offsets. Noting them lets a later
	// reopening find them in Kafka.
	for _, e := range r.Extents {
		recordChunks(g, e)
	}
}

// redelivered reports whether extents are records that g has been told of before.
func redelivered(g *state.Generation, extents []*wire.Extent) bool {
	return !slices.ContainsFunc(extents, func(e *wire.Extent) bool {
		return !slices.ContainsFunc(g.Origins, func(o *wire.Origin) bool {
			// After a truncation, records of a later leader epoch take the same offsets.
			return o.Topic == e.Origin.Topic && o.Partition == e.Origin.Partition && o.First <= e.Origin.First && e.Origin.Last <= o.Last &&
				(o.LeaderEpoch == nil || e.Origin.GetLeaderEpoch() <= *o.LeaderEpoch)
		})
	})
}

// resent answers a sender's resend of a generation that has ended. Its last
// chunk repeats the event.
func (l *Ledger) resent(p *state.Path, g *state.Generation, r *wire.Report) {
	if g.Live() {
		return // the resend has reopened it
	}
	for _, e := range r.Extents {
		g.Origins = widen(g.Origins, e.Origin)
	}
	if g == p.Current() && g.Closed() && !p.HasLive() && r.File.Resend == 0 && l.guarantee() == wire.Guarantee_GUARANTEE_AT_LEAST_ONCE {
		p.Replay = true
	}
	if asksForReceipt(r) {
		l.repeatEvent(p, g)
	}
}

// repairs reports whether extents give a failed generation a new chance.
func (l *Ledger) repairs(g *state.Generation, extents []*wire.Extent) bool {
	var chunks wire.Ranges
	retried := false
	for _, e := range extents {
		chunks, retried = chunks.With(e.First, e.End()), retried || l.isRetried(e.Origin)
	}
	return repairsChunks(g, chunks, retried)
}

// repairsChunks reports whether the chunks include a new one, and no chunk that was a dead letter is still missing.
// A retried record need not be new, since it may have been a second copy that failed the generation.
func repairsChunks(g *state.Generation, chunks wire.Ranges, retried bool) bool {
	return len(wire.Ranges(g.Dead).Minus(g.Recorded).Minus(chunks)) == 0 && (retried || len(chunks.Minus(g.Recorded)) > 0)
}

func (l *Ledger) part(op *wire.Part) *wire.View {
	return l.report(op.Report, func(_ *state.Path, g *state.Generation) {
		first, end := stripeOf(g, op.Number)
		if op.Upload != g.Upload || g.Parts[op.Number] != nil || first >= end {
			return
		}
		extents := op.Report.Extents
		if len(extents) == 0 && g.StagedChunks().Covers(first, end) {
			extents = extentsIn(g, first, end)
		}
		if !coverExactly(extents, first, end) || g.File.Sum(extents...).CRC != op.Crc {
			return
		}
		for _, e := range op.Report.Extents {
			l.stage(g, e, "")
		}
		for _, e := range extentsIn(g, first, end) {
			l.unlink(e)
		}
		if g.Parts == nil {
			g.Parts = map[int32]*state.Part{}
		}
		g.Parts[op.Number] = &state.Part{Etag: op.Etag, Crc: op.Crc}
	})
}

// whole leases a merge from memory, if the path is free. The chunks do not
// count as staged, so the worker keeps their offsets until the merge is reported.
func (l *Ledger) whole(op *wire.Whole) *wire.Result {
	result := &wire.Result{}
	v := l.report(op.Report, func(p *state.Path, g *state.Generation) {
		// The checksum is verified before the last condition, and fails the generation if it is wrong.
		if l.mayMergeNow(p, g) && l.verify(p, g, op.Report.Extents) && !undecidedWrite(p, g) {
			p.Lease = l.newLease(wire.Task_KIND_MERGE, op.Request)
			p.Lease.Key, p.Lease.Whole, g.Stuck = g.File.Key, true, false
			for _, e := range op.Report.Extents {
				g.Origins = widen(g.Origins, e.Origin)
			}
		}
		if l.granted(p.Lease, op.Request) {
			result.Tasks = []*wire.Task{l.pathTask(p)}
		}
	})
	result.Views = []*wire.View{v}
	return result
}

// mayMergeNow reports whether it is g's turn, the path is free, and no claim would get the merge anyway.
func (l *Ledger) mayMergeNow(p *state.Path, g *state.Generation) bool {
	paused := max(p.NotBefore, l.head.QuietUntil) > l.head.Clock // after a failure, or at the start of an epoch
	return !g.Held() && !g.Behind && !g.Deferred && p.Lease == nil && !paused && !g.Complete() && !olderGoesFirst(p, g)
}

// undecidedWrite reports whether a write of another generation than g may yet land.
func undecidedWrite(p *state.Path, g *state.Generation) bool {
	return p.Newest(func(other *state.Generation) bool { return other != g && other.UnknownWrite != 0 }) != nil
}

// upload records a generation's multipart upload. The first wins.
func (l *Ledger) upload(op *wire.Upload) *wire.View {
	return l.editUpload(op, func(p *state.Path, g *state.Generation) {
		name, _ := wire.UploadAt(p.Name, op.Id)
		if g.Upload == "" && g.Ending == nil && !g.Shelved && !slices.Contains(p.Aborts, op.Id) && (name != p.Name) == (g.Diversion != nil) {
			g.Upload = op.Id
		}
	})
}

func (l *Ledger) uploadGone(op *wire.Upload) *wire.View {
	return l.editUpload(op, func(p *state.Path, g *state.Generation) {
		if g.Upload == op.Id {
			dropUpload(p, g)
			g.SegmentsOnly = true
		}
	})
}

// editGeneration changes a generation if it is live, and returns its view.
func (l *Ledger) editGeneration(key *wire.Key, change func(*state.Path, *state.Generation)) (v *wire.View) {
	l.edit(key.Path, func(p *state.Path) {
		g := fetch(p, key)
		if g != nil && g.Live() {
			change(p, g)
		}
		v = viewAt(p, g)
	})
	return v
}

func (l *Ledger) failGeneration(op *wire.GiveUp) {
	l.edit(op.Key.Path, func(p *state.Path) {
		f := &wire.File{Key: op.Key, ReplyTo: op.ReplyTo, Resend: op.Resend}
		g, rejection := l.admit(p, f)
		switch {
		case rejection != nil: // the generation's chunks are refused too
		case !l.joinsAttempt(p, g, f):
		case !op.Cancelled:
			l.failPermanently(p, g, reason.Conflict(op.Reason))
		case g.UnknownWrite == 0 && !p.IsMerging(g) && !g.Published: // otherwise it may be at the destination already
			l.end(p, g, &state.Ending{State: state.Failed, Reason: reason.Cancelled(op.Reason), Final: true, Cancelled: l.v3()})
		}
	})
}
