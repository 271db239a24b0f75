package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/roster"
	"chunkline/worker/internal/record"
)

// planSites puts the sites on a roster. Kafka deletes records whether or not they are read, and a site may join
// late, be away for a while, lose its ledger, or leave for good.
func (f *fleet) planSites() {
	f.roster.Access = roster.Read
	for n, w := range f.sites {
		w.site, w.onRoster, w.gaps = "id-"+w.group, f.enrol, true
		switch w.rng.IntN(6) {
		case 0:
			w.goAway(0, w.between(0, f.storm))
		case 1, 2:
			from := w.between(0, f.storm)
			w.goAway(from, w.between(from, f.storm))
		case 3:
			w.amnesia, w.guarantee = true, pick(w, exactlyOnce, atLeastOnce)
		case 4:
			if n > 0 && f.left == nil {
				f.left = w
				w.goAway(w.between(0, f.storm), 100*calmLimit)
			}
		}
		w.consumer = !w.amnesia && w.chance(0.3)
	}
}

// goAway stops a site's workers for a time, at the end of which Kafka may have deleted all that it held.
func (w *world) goAway(from, until time.Duration) {
	w.after(from, func() {
		w.logf("%s is away until %s", w.group, until)
		w.awayUntil = until
		for _, p := range slices.Clone(w.processes) {
			p.crash()
			w.startProcess()
		}
	})
	w.after(max(from, until-time.Millisecond), func() {
		for _, t := range w.kafka.logs {
			if w.chance(0.7) {
				t.start = int64(len(t.records))
				w.logf("%s: partition %d now starts at %d", w.group, t.id.Number, t.start)
			}
		}
	})
}

// remaining returns the sites that have not left for good.
func (f *fleet) remaining() []*world {
	return slices.DeleteFunc(slices.Clone(f.sites), func(w *world) bool { return w == f.left })
}

// attendToSites is the operator, who forgets a site that has left. Much later they release the markers whose folders
// no sender can complete.
func (f *fleet) attendToSites() {
	if f.left != nil {
		f.saw("a site leaves")
		f.setRoster(f.left.site, nil)
	}
	f.after(calmLimit/4, func() {
		for _, w := range f.remaining() {
			for _, s := range f.senders {
				if s.mayLackFolder() {
					w.releases(s.marker())
				}
			}
		}
	})
}

func (w *world) releases(marker string) {
	w.every(lease, func() bool {
		if slices.ContainsFunc(w.path(marker).generations, func(g *generation) bool { return g.view.ID != "" && !ended(g.view) }) {
			w.coordinator.replay(marker, false)
		}
		return true
	})
}

// keeper stands in for the package of that name: it writes a worker's latest entry, and retries until Kafka has it.
type keeper struct {
	consumer
	unwritten *roster.Entry
}

func (k *keeper) offer(e roster.Entry) {
	writing := k.unwritten != nil
	if k.unwritten = &e; writing {
		return
	}
	k.Go(func() func() {
		for ctx := k.session.Ctx; k.unwritten != nil && ctx.Err() == nil; {
			latest := k.unwritten
			if k.ask(ctx, func() { k.onRoster(*latest) }) != nil {
				_ = k.Sleep(ctx, 2*time.Second) // the loop ends with ctx
			} else if k.unwritten == latest {
				k.unwritten = nil
			}
		}
		return func() {}
	})
}

func (f *fleet) enrol(e roster.Entry) {
	if f.left == nil || e.Site != f.left.site || f.stormy {
		e.Heard = f.time()
		f.logf("the roster has %+v", e)
		f.setRoster(e.Site, &e)
	}
}

// setRoster replaces a site's entry, or with nil removes it.
func (f *fleet) setRoster(site string, e *roster.Entry) {
	entries := slices.DeleteFunc(slices.Clone(f.roster.Sites), func(other roster.Entry) bool { return other.Site == site })
	if e != nil {
		entries = append(entries, *e)
	}
	slices.SortFunc(entries, func(a, b roster.Entry) int { return strings.Compare(a.Site, b.Site) })
	f.roster.Sites = entries
	f.renewals++
}

func (s *sender) readRoster() {
	f := s.fleet
	if s.renewals = f.renewals; f.converges && !s.ignoresRoster {
		s.listed = slices.DeleteFunc(slices.Clone(f.sites), func(w *world) bool { return f.roster.Site(w.site) == nil })
		s.SetRoster(f.roster)
	}
}

// beat produces a heartbeat, which may be nil.
func (s *sender) beat(h *chunk.Heartbeat) {
	if h == nil {
		return
	}
	h.Source, h.ID = s.name, s.name
	for _, w := range s.fleet.sites {
		w.kafka.append(0, logRecord{Record: record.Record{Heartbeat: h}, passing: true})
	}
}

// ends returns where each partition ends.
func (f *fleet) ends() (offsets []int64) {
	for _, t := range f.sites[0].kafka.logs {
		offsets = append(offsets, int64(len(t.records)))
	}
	return offsets
}

// checkFolder checks, as a marker is about to be published, that the site has had each file that it follows or a later one.
func (w *world) checkFolder(p *path, marker *generation) {
	for _, followed := range marker.follows {
		w.saw("marker published")
		if !p.replayed && !slices.ContainsFunc(w.path(followed.Path).generations, func(g *generation) bool {
			return g.Compare(followed.Generation) >= 0 && (g.writes > 0 || g.kept)
		}) {
			w.failf("P9: %s publishes the marker %s without %s", w.group, marker.ID, followed.ID)
		}
	}
}

// openGaps says that a site still reports gaps, which the senders' heartbeats must settle.
func (f *fleet) openGaps(w *world) string {
	status := w.coordinator.ledger.Status()
	if !f.converges || status.Gaps == 0 || slices.ContainsFunc(f.senders, (*sender).mayLackFolder) {
		return ""
	}
	if status.OpenGaps > 0 {
		return fmt.Sprintf("%d gaps are open, and wait for %v", status.OpenGaps, status.AwaitedSenders)
	}
	w.seen["gaps made good"] = 1
	return ""
}

func TestSendersThatIgnoreTheRosterAreCaught(t *testing.T) {
	for seed := uint64(1); seed <= 200; seed++ {
		f := newFleet(newClock(seed, nil))
		for _, s := range f.senders {
			s.ignoresRoster = true
		}
		if err := f.run(); err != nil && strings.Contains(err.Error(), neverConverges+" at every site") {
			return
		}
	}
	t.Error("every site got every file")
}
