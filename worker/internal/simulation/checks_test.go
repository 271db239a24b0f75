package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledgertest"
	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/storage"
	"chunkline/worker/internal/job"
)

// Each promise is checked at every step that could break it: P1, P2, P5 and P8 as
// an object becomes visible, P3 as an offset is committed, P4 and P6 after each
// command and P7 after each step of a session.

// write makes an object visible, at its path or at its kept name.
func (w *world) write(f storage.File, sum chunk.Sum) {
	p := w.path(f.Path)
	g := p.generation(f.ID)
	w.logf("%s is at the destination, as %q", g.ID, f.KeptAs)
	if sum.CRC != g.sum.CRC || sum.Size != g.sum.Size || g.flaw != sound && g.flaw != contradicted {
		w.failf("P1: %s is visible with %d bytes that are not the sender's", g.ID, sum.Size)
	}
	object := &storage.Object{Generation: &g.Generation, Size: sum.Size, ETag: chunk.FormatCRC(sum.CRC), Lineage: f.Lineage}
	if f.KeptAs != "" {
		w.saw("written straight to its kept name")
		w.observeSparedEdit(p, g)
		w.store.keep(f.KeptAs, &file{object: object, values: g.values, of: g})
	} else {
		w.checkReplacement(p, g)
		w.checkFolder(p, g)
		w.publish(p, g, object)
	}
}

func (w *world) publish(p *path, g *generation, object *storage.Object) {
	for _, u := range w.store.uploads {
		if w.container && p.name == u.Path && p.generation(u.file.ID).sum.Size > 0 { // this write discards its blocks
			continue
		}
		// Its holder, frozen for long enough, would complete it over this one.
		if u.Path == p.name && u.confirmedIn == w.coordinator.epoch && u.file.Compare(g.Generation) < 0 && w.landing != unchecked {
			w.failf("P4: %s is visible while upload %s of %s can still be completed", g.ID, u.ID, u.file.ID)
		}
	}
	there := p.object != nil && p.object.Generation.ID == g.ID
	switch older := p.visible != nil && g.Compare(p.visible.Generation) < 0; {
	case w.landing == unchecked:
		if older {
			w.saw("older generation landed late")
			p.landedLate = true
		}
	case older:
		w.failf("P2: %s replaces %s", g.ID, p.visible.ID)
	case there && p.altered:
		w.saw("damage repaired")
	case there:
		w.failf("P5: %s is written over itself", g.ID)
	case g.writes > 0 && g.published && !p.replayed && w.guarantee != atLeastOnce:
		if g.publishedAtConfirm {
			w.failf("P5: %s comes back, though it was reported and nobody asked", g.ID)
		}
		w.saw(reportAfterConfirm)
	case g.published:
		w.saw("restored")
	}
	g.landedDuring = p.leasedID
	if g.writes++; p.visible == nil || g.Compare(p.visible.Generation) > 0 {
		p.visible = g
	}
	if p.altered = false; g.base != nil {
		w.saw("published from a delta")
	}
	if g.borrows() {
		w.saw("published from a base at another path")
	}
	if p.object, p.own = object, nil; w.mirror != nil {
		w.mirror.published(p, g)
	}
	if w.consumer && w.chance(0.5) {
		w.consume(p, pick(w, 5*time.Millisecond, time.Second, lease))
	}
}

func (w *world) checkCommit(t *partition, next int64) {
	for ; t.checked < min(next, int64(len(t.records))); t.checked++ {
		r := t.records[t.checked]
		switch g := r.generation; {
		case r.dead, r.passing:
		case t.checked < t.start && w.coordinator.ledger.Status().Gaps > 0:
			w.seen["gap"]++
		case g == nil:
			w.failf("P3: partition %d offset %d is committed, and is no dead letter", t.id.Number, t.checked)
		case r.Chunk.Asks(), r.Chunk.Resend < g.resend: // an ask stages nothing, and a resend begins afresh
		case r.Chunk.Cancel != "" && g.flaw == contradicted: // it is ignored once the merge has begun
		case w.amnesia && g.view.ID == "": // only an earlier ledger knew it
		case w.amnesia && w.coordinator.epoch != "e0" && t.checked < t.start: // a new ledger begins where the log does, without a gap
		case w.guarantee == atMostOnce:
			if g.view.ID == "" && !g.ended {
				w.failf("partition %d offset %d is committed, and %s was never announced", t.id.Number, t.checked, g.ID)
			}
		case w.guarantee == atLeastOnce && !w.amnesia:
			unfinished := !g.ended && !w.doomed(g) || g.published && (!g.told || w.executes && !g.executed)
			// The commit watermark may be at another copy, which was truncated.
			if unfinished && !w.duplicated(r) && !g.truncated || !g.ended && !w.doomed(g) && !recorded(g.view, r.Chunk) {
				w.failf("partition %d offset %d is committed under at-least-once, and %s is not done: %+v", t.id.Number, t.checked, g.ID, g.view)
			}
		case g.ended || w.doomed(g):
		case r.Chunk.Cancel != "" || !recorded(g.view, r.Chunk):
			w.failf("P3: partition %d offset %d is committed, and the ledger has %+v", t.id.Number, t.checked, g.view)
		}
	}
}

// duplicated reports whether a record's chunk is in Kafka twice. One copy is
// enough to read again, so only one is held back.
func (w *world) duplicated(of *logRecord) bool {
	copies := 0
	for _, t := range w.kafka.logs {
		for _, r := range t.records {
			if r.generation == of.generation && r.Chunk.Index == of.Chunk.Index {
				copies++
			}
		}
	}
	return copies > 1
}

// checkEvent checks an event as it leaves a worker.
func (w *world) checkEvent(n *wire.Event) (*generation, event.Event) {
	e, err := event.Decode(n.Body)
	if err != nil {
		panic(err)
	}
	if e.Type == event.TypeKept {
		w.checkKeptEvent(e)
		return nil, e
	}
	g := w.path(e.Subject).generation(e.Data.ID)
	g.failed = g.failed || e.Type == event.TypeFailed
	g.arrived = g.arrived || e.Type == event.TypePublished || e.Data.Kept != ""
	if e.Type == event.TypePublished {
		if g.writes == 0 || g.eventID != "" && g.eventID != e.ID {
			w.failf("P5: %s has event %s after %d writes and event %q", g.ID, e.ID, g.writes, g.eventID)
		}
		g.eventID = e.ID
	}
	return g, e
}

// doomed reports whether g will end as soon as a write of it has been ruled out.
func (w *world) doomed(g *generation) bool {
	return strings.HasPrefix(g.view.Reason, "superseded") || strings.HasPrefix(g.view.Reason, "conflict") || strings.HasSuffix(g.view.Reason, "delta refers to")
}

// recorded reports whether the ledger has the chunk of a record, or all of a reference's.
func recorded(view api.Generation, c *chunk.Record) bool {
	index, last := c.Index, c.Index
	if c.Base != nil {
		last += c.Chunks() - 1
	}
	missing := view.Chunks.Missing
	beyond := view.Chunks.Total == nil && len(missing) > 0 && index > missing[len(missing)-1][1]
	return view.ID != "" && !beyond && !slices.ContainsFunc(missing, func(r api.Range) bool { return r[0] <= last && index <= r[1] })
}

func (c *coordinator) checkLeases(s *wire.Submission, reply *wire.Reply) {
	for i, result := range reply.Results {
		if result.Confirmed {
			c.noteConfirm(s.Ops[i].GetConfirm())
		}
		if _, left := job.Placeholder(s.Ops[i].GetSegment().GetName()); left {
			key := s.Ops[i].GetSegment().Reports[0].File.Key
			c.path(key.Path).generation(key.Id).leftInKafka = true
			c.saw(chunksLeftInKafka)
		}
		c.seen["orphan segment swept"] += len(result.Orphans.GetSegments())
		c.seen["orphan upload aborted"] += len(result.Orphans.GetUploads())
		for _, task := range result.Tasks {
			if task.Path == "" || c.path(task.Path).token == task.Token {
				continue
			}
			p := c.path(task.Path)
			if p.token != 0 && c.leased(p.token) || task.Token <= c.highest {
				c.failf("P4: %s gets lease %d after lease %d", p.name, task.Token, p.token)
			}
			p.token, p.leasedID, c.highest = task.Token, task.File.GetKey().GetId(), task.Token
		}
	}
}

// noteConfirm notes what was known as a holder was confirmed.
func (c *coordinator) noteConfirm(op *wire.Confirm) {
	for _, u := range c.store.uploads {
		if u.ID == op.Upload && !op.Diverted {
			u.confirmedIn = c.epoch
		}
	}
	for _, p := range c.paths {
		for _, g := range p.generations {
			if p.token == op.Token {
				g.publishedAtConfirm, g.confirmed = g.published, g.confirmed || g.ID == p.leasedID
			}
		}
	}
}

func (w *world) observeLedger(l *ledgertest.Ledger) {
	for _, p := range w.paths {
		file, known := l.File(p.name)
		if p.known && !known {
			w.forgotten(p)
		}
		if p.known = known; !known {
			continue
		}
		views := append(slices.Clone(file.History), file.Generation)
		for _, view := range views {
			w.observeGeneration(p.generation(view.ID), view)
		}
		for _, g := range p.generations {
			// One command may end a generation and push it out of its path's history. Its event must still come.
			if g.view.ID != "" && !ended(g.view) && !slices.ContainsFunc(views, func(v api.Generation) bool { return v.ID == g.ID }) {
				g.ended, g.view.State = true, api.Superseded
			}
		}
	}
}

// observeBriefLives notes the generations that one command has begun and ended, and has dropped with their
// path or from its history. Their events must still come.
func (c *coordinator) observeBriefLives(s *wire.Submission, reply *wire.Reply) {
	for _, op := range s.Ops[:len(reply.Results)] {
		keys := []*wire.Key{op.GetGiveUp().GetKey()}
		for _, r := range append(slices.Clone(op.GetSegment().GetReports()), op.GetReport(), op.GetWhole().GetReport(), op.GetReference().GetReport()) {
			keys = append(keys, r.GetFile().GetKey())
		}
		for _, key := range slices.DeleteFunc(keys, func(key *wire.Key) bool { return key == nil }) {
			if g := c.path(key.Path).generation(key.Id); g.view.ID == "" {
				g.ended = true
			}
		}
	}
}

// forgotten notes that a path has left the ledger. That can happen in the very
// command that ends its generations, so their last state may never be seen.
func (w *world) forgotten(p *path) {
	if w.saw("path forgotten"); !w.forgetful {
		w.failf("the ledger has forgotten %s", p.name)
	}
	ended := false
	for _, g := range slices.Backward(p.generations) {
		ended = ended || g.view.ID != ""
		g.ended, g.published, g.view = g.ended || ended, g.published || g.view.ID != "" && g.writes > 0, api.Generation{}
	}
}

func (w *world) observeGeneration(g *generation, view api.Generation) {
	changed := view.State != g.view.State
	for prefix, what := range map[string]string{"a newer generation": "behind a newer one", "this delta waits": "delta waits"} {
		if strings.HasPrefix(view.Reason, prefix) && view.Reason != g.view.Reason {
			w.saw(what)
		}
	}
	w.observeLoan(g, view)
	g.view = view
	switch {
	case !changed || !ended(view):
		return
	case view.State == api.Published && g.writes == 0:
		w.failf("P6: the ledger says that %s is published, and it was never written", g.ID)
	case view.State != api.Published && view.Reason == "":
		w.failf("P6: %s is %s without a reason", g.ID, view.State)
	}
	g.ended, g.published = true, g.published || view.State == api.Published
	for prefix, what := range map[string]string{
		"superseded": "superseded", "expired": "expired", "conflict": "conflict",
		"the store refuses": "refused", "Kafka no longer": "gone from Kafka", "expired: Kafka no longer": spareExpires,
	} {
		if strings.HasPrefix(view.Reason, prefix) {
			w.saw(what)
		}
	}
	if strings.HasPrefix(view.Reason, "Kafka no longer") && strings.HasSuffix(view.Reason, wire.GapDiverged) {
		w.saw("truncation found by refetching")
	}
}

func ended(view api.Generation) bool { return view.State != api.Receiving && view.State != api.Merging }

func (p *process) checkMemory() {
	excess := int64(maxBatch) // the chunks of the fetch that fills the budget
	if p.trustAt > 0 {
		excess++ // and the one that fills a retry's share of it
	}
	if held := p.session.Stager.Memory(); held < 0 || held > p.hold+excess*(blockSize+4096) || len(p.jobs) > 300 {
		p.failf("P7: %s holds %d bytes of %d, in %d jobs", p.name, held, p.hold, len(p.jobs))
	}
}

// unrest says what has yet to happen, or nothing.
func (w *world) unrest() string {
	if w.unsent > 0 {
		return "a sender is still sending"
	}
	c := w.coordinator
	if waiting := c.unretried(); waiting != "" {
		return waiting
	}
	for _, t := range w.kafka.logs {
		if t.survivors(t.group.Offset, t.group.LeaderEpoch) < int64(len(t.records)) {
			return fmt.Sprintf("partition %d is committed as %+v, and has %d records", t.id.Number, t.group, len(t.records))
		}
	}
	for _, p := range w.paths {
		for _, g := range p.generations {
			if g.view.ID != "" && !ended(g.view) {
				return fmt.Sprintf("P6: %s has not ended: %+v", g.ID, g.view)
			}
		}
		if p.token != 0 && c.leased(p.token) {
			return p.name + " is leased"
		}
		// An older generation that landed late stays if the newer one cannot be
		// restored, or was overwritten before anyone had reported it. It is not restored
		// while a still newer one is complete, which Kafka may then lose.
		if w.landing == unchecked && slices.ContainsFunc(p.generations, func(g *generation) bool {
			return p.visible != nil && g.Compare(p.visible.Generation) > 0 && g.view.State == api.Failed && (g.truncated || w.trims)
		}) {
			continue
		}
		if p.object != nil && p.object.Generation.ID != p.visible.ID && !w.lostToLateWrite(p.visible) && p.visible.published && p.visible.flaw == sound && !w.mayLose(p.visible) && !w.refusals {
			return fmt.Sprintf("P2: %s is at the destination, after %s", p.object.Generation.ID, p.visible.ID)
		}
	}
	for _, p := range w.processes {
		if p.session.Stager.Memory() != 0 {
			return fmt.Sprintf("P7: %s still holds %d bytes", p.name, p.session.Stager.Memory())
		}
	}
	status := c.ledger.Status()
	if status.QueuedEvents > 0 || status.Runs.Pending > status.Runs.Failing || status.Runs.Failing > 0 && w.guarantee != atMostOnce {
		return fmt.Sprintf("%d events and %+v are queued", status.QueuedEvents, status.Runs)
	}
	if known := status.Segments; known+len(w.store.segments) > 0 {
		return fmt.Sprintf("P6: the ledger knows %d segments, and the store has %v", known, w.store.segmentNames())
	}
	if len(w.store.drafts) > 0 {
		return fmt.Sprintf("P6: the directory has the drafts %v", w.store.drafts)
	}
	for _, u := range w.store.uploads {
		// A lost ledger's upload cannot be told from someone else's while the new ledger has not heard of its path.
		if w.amnesia && w.gaps && u.file.KeptAs == "" && !w.path(u.Path).known && !w.retains(w.path(u.Path).generation(u.file.ID)) {
			w.seen[uploadOfLostLedger] = 1
			continue
		}
		// An empty upload that is created on a path already forgotten cannot be
		// told from someone else's, and is left to the store's own expiry.
		// So is one at a kept name, also if it has parts and its ledger was lost.
		if kept := u.file.KeptAs != ""; !kept && w.path(u.Path).known || len(u.parts) > 0 && (!kept || !w.amnesia) {
			return fmt.Sprintf("P6: upload %s is open", u.ID)
		}
	}
	return ""
}

// mayLose reports whether g has failed, and Kafka's losses or the guarantee allow that.
func (w *world) mayLose(g *generation) bool {
	return (w.gaps || w.guarantee == atMostOnce || (w.trims || g.truncated) && (g.writes > 0 || g.leftInKafka || g.partsDropped) || g.abandoned) && g.view.State != api.Published
}

// retains reports whether Kafka still has every chunk of g.
func (w *world) retains(g *generation) bool {
	chunks := map[int64]bool{}
	for _, t := range w.kafka.logs {
		for _, r := range t.records[t.start:] {
			if r.generation == g {
				chunks[r.Chunk.Index] = true
			}
		}
	}
	return len(chunks) >= len(g.values)
}

// checkOutcome checks that every generation is accounted for, and that each path holds the one that it should.
func (w *world) checkOutcome() {
	for _, p := range w.paths {
		for _, g := range p.generations {
			if !g.ended && !w.gaps && !g.abandoned {
				w.failf("P6: the ledger never accounted for %s", g.ID)
			}
			// A ledger that forgets may take an older generation for superseded.
			if w.amnesia && (g != p.visible || w.edits && g.taken) {
				continue
			}
			// An event that is still queued is lost with its ledger. The next one can repeat it only from Kafka's records.
			if w.amnesia && !g.receipt && g.view.State != api.Published && w.gaps && !w.retains(g) {
				w.saw(eventLostWithLedger)
				continue
			}
			if g.ended && !g.told || g.published && !g.receipt {
				w.failf("P6: %s has ended with no event", g.ID)
			}
			if g.published && w.executes && !g.executed && w.guarantee != atMostOnce {
				w.failf("%s is published, and its executor never succeeded", g.ID)
			}
		}
		w.checkNewestArrived(p)
		w.checkKept(p)
	}
}
