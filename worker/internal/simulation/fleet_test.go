package simulation

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/source/plantest"
	"chunkline/source/roster"
)

// sharedPath is the one that both senders have a file for.
const sharedPath = "shared"

// fleet is a run in which two senders, each with the real planner, feed up to three pipelines through one log.
// Each pipeline is a world with its own faults, and keeps its own promises.
type fleet struct {
	*clock
	storm      time.Duration
	partitions int
	sites      []*world
	senders    []*sender
	sent       map[string]*sent // by id

	// converges puts the sites on a roster, and has Kafka delete records that they have not read.
	converges bool
	roster    roster.Roster
	renewals  int    // of the roster
	left      *world // a site that goes away for good
}

// sent is a generation that a sender has begun.
type sent struct {
	records []chunk.Record
	full    []chunk.Record // the same without references
	atSite  []*generation  // in the order of the sites
}

func newFleet(c *clock) *fleet {
	f := &fleet{clock: c, storm: c.between(20*time.Second, 50*time.Second), partitions: 1 + c.rng.IntN(4), sent: map[string]*sent{}}
	for n := range 1 + c.rng.IntN(3) {
		w := &world{clock: c, group: fmt.Sprint("site", n), onEvent: f.tell}
		w.plan = plan{
			storm: f.storm, workers: 1 + c.rng.IntN(2), partitions: f.partitions, mishap: pick(w, 0, 0.005, 0.02), landing: atOnce,
			guarantee: pick(w, exactlyOnce, exactlyOnce, atLeastOnce, atMostOnce), format: wire.Version,
			directory: c.chance(0.3), damage: c.chance(0.2), backlog: c.chance(0.4),
		}
		w.drawContainer()
		f.sites = append(f.sites, w)
	}
	if f.converges = c.seed%4 != 0; f.converges {
		f.planSites()
	}
	for _, name := range []string{"a", "b"} {
		f.senders = append(f.senders, newSender(f, name))
	}
	return f
}

// run runs the seed to its end, or to the first broken promise.
func (f *fleet) run() error {
	return f.guard(func() {
		for _, w := range f.sites {
			w.setUp()
			for _, name := range []string{"a/0", "a/1", "a/" + plantest.MarkerName, "b/0", "b/1", "b/" + plantest.MarkerName, sharedPath} {
				w.paths = append(w.paths, &path{name: name})
			}
			w.start()
		}
		for _, s := range f.senders {
			s.start()
		}
		f.runFor(f.storm)
		for _, w := range f.sites {
			w.calm()
		}
		f.attendToSites()
		f.awaitRest(f.unrest)
		for _, s := range f.senders {
			s.checkRemoved()
		}
		for _, w := range f.remaining() {
			w.finish()
		}
	})
}

func (f *fleet) unrest() string {
	for _, s := range f.senders {
		if unrest := s.unrest(); unrest != "" {
			return fmt.Sprintf("sender %s: %s", s.name, unrest)
		}
	}
	for _, w := range f.remaining() {
		if unrest := cmp.Or(w.unrest(), f.openGaps(w)); unrest != "" {
			return w.group + ": " + unrest
		}
	}
	return ""
}

// tell passes an event to the senders.
func (f *fleet) tell(_ *generation, e event.Event) {
	for _, s := range f.senders {
		s.events = append(s.events, e)
	}
}

// produce appends a record to the log. Each site has a copy of that, in which it notes what it has read.
func (f *fleet) produce(s *sent, r chunk.Record, partition int) (offset int64) {
	offset = f.ends()[partition]
	for i, w := range f.sites {
		if r.To != nil && !slices.Contains(r.To, w.site) {
			w.kafka.append(partition, logRecord{passing: true})
			continue
		}
		g, p := s.atSite[i], w.path(r.Path)
		if g.resend = max(g.resend, r.Resend); r.Resend != 0 && r.Last {
			g.base = nil // a resend is in full
		}
		if at, known := slices.BinarySearchFunc(p.generations, g, func(a, b *generation) int { return a.Compare(b.Generation) }); !known {
			p.generations = slices.Insert(p.generations, at, g)
		}
		switch {
		case r.Cancel == "" && r.Last && g.flaw == unfinished:
			g.flaw = sound
		case r.Cancel != "" && g.flaw == unfinished:
			g.flaw = cancelled
		case r.Cancel != "" && g.flaw == sound: // its sender had stopped just before it could note the last chunk
			g.flaw = contradicted
		}
		w.kafka.append(partition, newLogRecord(r, g))
	}
	return offset
}

// hasHad reports whether a site has ever had the content at the path, or kept it.
func (w *world) hasHad(name string, content []byte) bool {
	return slices.ContainsFunc(w.path(name).generations, func(g *generation) bool {
		return (g.writes > 0 || g.arrived) && bytes.Equal(slices.Concat(g.values...), content)
	})
}

// The check of removals must fail for a sender that waits for fewer sites than it is meant to.
func TestARemovalOnTooFewReceiptsIsCaught(t *testing.T) {
	for seed := uint64(1); seed <= 200; seed++ {
		f := newFleet(newClock(seed, nil))
		for _, s := range f.senders {
			s.options.Groups = []string{"any"}
		}
		if err := f.run(); err != nil && strings.Contains(err.Error(), removedTooEarly) {
			return
		}
	}
	t.Error("no seed removed a file that a site lacked")
}
