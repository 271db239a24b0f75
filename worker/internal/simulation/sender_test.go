package simulation

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/source/plantest"
)

const (
	senderChunk = 8
	senderTick  = 200 * time.Millisecond
)

// sender is `watch`, or `send --changed` run again and again. The planner decides, and this stands for the engine,
// for the programs that write the files, and for the sender's crashes.
type sender struct {
	*plantest.Sender
	fleet   *fleet
	name    string
	options plantest.Options
	// named are the sites that --wait-for names. If there are none, --after waits for those on the roster, and for one at least.
	named []*world
	// listed are the sites that were on the roster when it last read that, after so many renewals.
	listed   []*world
	renewals int
	// ignoresRoster has it never read the roster, to show that the check of P9 can fail.
	ignoresRoster bool

	removed []removal
	dropped bool // a program has removed a file of its folder

	up       bool
	events   []event.Event              // that it has yet to read
	progress map[*plantest.Transfer]int // the records that it has produced
	versions int
	appeared map[string]time.Time // when each name last got a file, having had none
}

func newSender(f *fleet, name string) *sender {
	s := &sender{Sender: plantest.New(f.time()), fleet: f, name: name, appeared: map[string]time.Time{}}
	s.options = plantest.Options{Skip: plantest.SkipPublished, Once: true, Receipts: true, Delta: f.chance(0.4)}
	if f.chance(0.8) {
		s.options.Skip, s.options.Once, s.options.Remove = plantest.SkipSent, false, f.chance(0.7)
		s.options.MinAge, s.options.Resends = f.between(0, 2*time.Second), 100
	}
	if f.chance(0.5) {
		s.named = f.remaining()[f.rng.IntN(len(f.remaining())):]
	}
	s.options.Markers = f.converges && f.chance(0.5)
	for _, w := range s.named {
		s.options.Groups = append(s.options.Groups, w.group)
	}
	s.NewID = func() string { return fmt.Sprintf("%s-%08x", name, f.rng.Uint32()) }
	s.OnRemove = s.checkRemoval
	s.OnActions = s.observe
	return s
}

func (s *sender) observe(a plantest.Actions) {
	s.beat(a.Beat)
	for _, l := range a.Log {
		if strings.HasPrefix(l.Message, "the marker waits for a site's receipt") {
			s.fleet.saw(markerAwaitsGoneFile)
		}
	}
	for _, r := range a.Report {
		if r.Err != nil && strings.HasSuffix(r.Err.Error(), "in every group that wants it") {
			s.fleet.saw(lastSiteLeavesRun)
		}
	}
}

func (s *sender) names() []string { return []string{s.name + "/0", s.name + "/1", sharedPath} }
func (s *sender) marker() string  { return s.name + "/" + plantest.MarkerName }

func (s *sender) start() {
	f := s.fleet
	f.logf("sender %s: %+v", s.name, s.options)
	for range 4 + f.rng.IntN(12) {
		f.after(f.between(0, f.storm), s.changeAFile)
	}
	if s.options.Markers {
		f.after(f.between(f.storm/3, f.storm), func() { s.Write(s.marker(), []byte("done")) })
	}
	for range f.rng.IntN(4) {
		f.after(f.between(0, f.storm), s.crash)
	}
	s.restart()
	f.every(senderTick, func() bool {
		s.tick()
		return true
	})
}

func (s *sender) restart() {
	s.Now, s.up, s.events, s.progress = s.fleet.time(), true, nil, map[*plantest.Transfer]int{}
	s.Planner = nil
	s.readRoster()
	s.Start(s.options)
	s.Scan()
}

func (s *sender) crash() {
	if s.up {
		s.fleet.saw("sender crashed")
		s.stopFor(s.fleet.between(0, 2*lease))
	}
}

func (s *sender) stopFor(d time.Duration) {
	s.up = false
	s.fleet.after(d, s.restart)
}

// changeAFile is a program that writes, replaces, extends or removes a file, and may keep it open for a while.
func (s *sender) changeAFile() {
	f := s.fleet
	name := s.names()[f.rng.IntN(3)]
	s.versions++
	content := fmt.Appendf(bytes.Repeat([]byte("the same"), f.rng.IntN(4)), "%s%02d", s.name, s.versions)
	if s.Files[name] == nil {
		s.appeared[name] = f.time()
	}
	switch old := s.Files[name]; f.rng.IntN(5) {
	case 0:
		s.Remove(name)
		content, s.dropped = nil, s.dropped || name != sharedPath
	case 1:
		s.Remove(name)
	case 2:
		if old != nil {
			content = slices.Concat(old.Content, content[len(content)-3:])
		}
	}
	f.logf("sender %s: %s now holds %q", s.name, name, content)
	if content != nil {
		s.Write(name, content)
	}
	if file := s.Files[name]; file != nil && f.chance(0.2) {
		file.Writers = plantest.WritersOpen
		f.after(f.between(0, 2*lease), func() { file.Writers = plantest.WritersNone })
	}
	if s.up && !s.options.Once && f.chance(0.7) { // otherwise the next scan finds it
		s.Notify(name)
	}
}

func (s *sender) tick() {
	f := s.fleet
	if !s.up {
		return
	}
	if s.Tick(f.time()); s.renewals != f.renewals && f.chance(0.5) {
		s.readRoster()
	}
	for len(s.events) > 0 && f.chance(0.9) {
		e := s.events[0]
		s.events = s.events[1:]
		s.Receipt(e)
	}
	for _, t := range slices.Clone(s.Sending) {
		for range f.rng.IntN(4) {
			if s.produceNext(t) {
				break
			}
		}
	}
	switch {
	case s.Planner.Finished():
		s.beat(s.Planner.LastBeat(f.time()))
		s.stopFor(f.between(lease, 3*lease))
	case !s.options.Once && f.chance(0.1):
		s.Scan()
	}
}

// produceNext produces a transfer's next record, or ends the transfer and reports that.
func (s *sender) produceNext(t *plantest.Transfer) (ended bool) {
	f, g := s.fleet, s.begin(t)
	records := g.records
	if t.To != nil {
		records = g.full
	}
	if t.Asks && s.progress[t] == 0 {
		f.saw("receipt requested")
		s.progress[t] = len(records) - 1
	}
	switch next := s.progress[t]; {
	case s.Changed(t):
		if !t.Asks {
			s.produce(t, chunk.Record{File: chunk.File{Generation: t.Entry.Generation()}, Cancel: "changed"})
		}
	case next < len(records):
		r := records[next]
		if r.Last && (t.Asks || t.Resumes) { // only a real last chunk makes a pipeline repeat its receipt
			if !t.Asks && r.Base != nil {
				s.produce(t, r)
			}
			r = g.full[len(g.full)-1]
		}
		s.produce(t, r)
		s.progress[t]++
		return false
	}
	delete(s.progress, t)
	s.Finish(t, nil)
	return true
}

func (s *sender) produce(t *plantest.Transfer, r chunk.Record) {
	f := s.fleet
	r.To, r.Resend, r.Source = t.To, t.Resend, s.name
	if r.Last && t.Entry.Marker {
		if r.After = (&chunk.Position{Topic: topic, Offsets: f.ends()}); t.Entry.Folder != nil {
			t.Follows(r.After)
			r.Folder = t.Entry.Folder.Header()
		}
	}
	switch {
	case r.Asks():
		f.saw("a site is asked")
	case r.Resend != 0 && r.After != nil:
		f.saw("marker resent")
	case r.Resend != 0 && r.Last:
		f.saw("resent to a site")
	}
	partition := f.rng.IntN(f.partitions)
	t.Wrote(int32(partition), f.produce(f.sent[t.Entry.ID], r, partition))
}

// begin returns a transfer's generation, which it makes if it is new.
func (s *sender) begin(t *plantest.Transfer) *sent {
	f, e := s.fleet, t.Entry
	if f.sent[e.ID] != nil {
		return f.sent[e.ID]
	}
	values := slices.Collect(slices.Chunk(t.Content, senderChunk))
	if len(values) == 0 { // the file has gone, and the generation will be cancelled
		values = [][]byte{nil}
	}
	g := &sent{}
	for i, w := range f.sites {
		at := &generation{Generation: e.Generation(), values: values, flaw: unfinished, lineage: e.Lineage}
		g.records, g.atSite = w.chunks(at), append(g.atSite, at)
		for _, name := range s.names()[:2] {
			switch followed := s.Journal[name]; {
			case !e.Marker, s.Files[name] == nil, f.sent[followed.ID] == nil:
			case s.appeared[name].After(e.Created): // this runs later than the listing, which found no such file
				f.saw(fileAfterListing)
			default:
				at.follows = append(at.follows, f.sent[followed.ID].atSite[i])
			}
		}
		if g.full = g.records; e.Base != nil {
			at.base = f.sent[e.Base.ID].atSite[i]
			g.records = references(g.records, at.base)
		}
		if !slices.ContainsFunc(g.records, func(r chunk.Record) bool { return r.Base != nil }) {
			at.base = nil
		}
	}
	f.sent[e.ID] = g
	return g
}

const removedTooEarly = "removes a file that its receipts do not cover"

// removal is a file that --after has removed, and the sites that had it then.
type removal struct {
	name    string
	content []byte
	sites   []*world
}

// checkRemoval checks that --after removes only content that has been at every site that the sender waits for.
func (s *sender) checkRemoval(name string, content []byte, _ plantest.Entry) {
	s.fleet.saw("file removed after its receipts")
	had := func(w *world) bool { return w.hasHad(name, content) }
	if !s.covers(s.listed, had) {
		s.fleet.failf("sender %s %s: %s holds %q", s.name, removedTooEarly, name, content)
	}
	sites := slices.DeleteFunc(slices.Clone(s.fleet.sites), func(w *world) bool { return !had(w) })
	s.removed = append(s.removed, removal{name, content, sites})
}

// checkRemoved checks at the end that no later file has destroyed one that --after has removed.
func (s *sender) checkRemoved() {
	for _, r := range s.removed {
		for _, w := range r.sites {
			if !w.holds(w.path(r.name), [][]byte{r.content}) {
				s.fleet.failf("P8: %s %s %s, which held %q", w.group, lastCopyLost, r.name, r.content)
			}
		}
	}
}

// covers reports whether something holds for the named sites, or else for the given ones and for one at least.
func (s *sender) covers(sites []*world, holds func(*world) bool) bool {
	if len(s.named) > 0 {
		sites = s.named
	}
	return slices.ContainsFunc(s.fleet.sites, holds) && !slices.ContainsFunc(sites, func(w *world) bool { return !holds(w) })
}

const neverConverges = "has not arrived"

// unrest says what the sender has yet to achieve, or nothing. At the shared path the other sender may have won.
func (s *sender) unrest() string {
	if s.up && len(s.Sending) > 0 {
		return "it is still sending"
	}
	for _, name := range append(s.names()[:2], s.marker()) {
		file := s.Files[name]
		has := func(w *world) bool {
			p := w.path(name)
			if p.visible == nil || p.object == nil && !p.visible.taken {
				return false
			}
			return bytes.Equal(slices.Concat(p.visible.values...), file.Content)
		}
		switch {
		case file == nil, name == s.marker() && s.mayLackFolder():
		case s.options.Remove:
			return name + " has not been removed"
		case s.fleet.converges && slices.ContainsFunc(s.fleet.remaining(), func(w *world) bool { return !has(w) }):
			return "P9: " + name + " " + neverConverges + " at every site"
		case !s.covers(nil, has):
			return name + " " + neverConverges
		}
	}
	return ""
}

// mayLackFolder reports whether the sender may no longer have a file that its marker follows.
func (s *sender) mayLackFolder() bool { return s.options.Markers && (s.dropped || s.options.Remove) }
