package simulation

import (
	"bytes"
	"fmt"
	"slices"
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
	// awaited are the sites whose receipts it is meant to wait for. If there are none, any site's will do.
	awaited []*world

	up       bool
	events   []event.Event              // that it has yet to read
	progress map[*plantest.Transfer]int // the records that it has produced
	versions int
}

func newSender(f *fleet, name string) *sender {
	s := &sender{Sender: plantest.New(f.time()), fleet: f, name: name}
	s.options = plantest.Options{Skip: plantest.SkipPublished, Once: true, Receipts: true, Delta: f.chance(0.4)}
	if f.chance(0.8) {
		s.options.Skip, s.options.Once, s.options.Remove = plantest.SkipSent, false, f.chance(0.7)
		s.options.MinAge, s.options.Resends = f.between(0, 2*time.Second), 100
	}
	if f.chance(0.8) {
		s.awaited = f.sites[f.rng.IntN(len(f.sites)):]
	}
	for _, w := range s.awaited {
		s.options.Groups = append(s.options.Groups, w.group)
	}
	s.NewID = func() string { return fmt.Sprintf("%s-%08x", name, f.rng.Uint32()) }
	s.OnRemove = s.checkRemoval
	return s
}

func (s *sender) names() []string { return []string{s.name + "0", s.name + "1", sharedPath} }

func (s *sender) start() {
	f := s.fleet
	f.logf("sender %s: %+v", s.name, s.options)
	for range 4 + f.rng.IntN(12) {
		f.after(f.between(0, f.storm), s.changeAFile)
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
	switch old := s.Files[name]; f.rng.IntN(5) {
	case 0:
		s.Remove(name)
		content = nil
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
	s.Tick(f.time())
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
		s.stopFor(f.between(lease, 3*lease))
	case !s.options.Once && f.chance(0.1):
		s.Scan()
	}
}

// produceNext produces a transfer's next record, or ends the transfer and reports that.
func (s *sender) produceNext(t *plantest.Transfer) (ended bool) {
	f, g := s.fleet, s.begin(t)
	if t.Asks && s.progress[t] == 0 {
		f.saw("receipt requested")
		s.progress[t] = len(g.records) - 1
	}
	switch next := s.progress[t]; {
	case s.Changed(t):
		if !t.Asks {
			f.produce(g, chunk.Record{File: chunk.File{Generation: t.Entry.Generation()}, Cancel: "changed"}, f.rng.IntN(f.partitions))
		}
	case next < len(g.records):
		r := g.records[next]
		if r.Last && (t.Asks || t.Resumes) { // only a real last chunk makes a pipeline repeat its receipt
			if !t.Asks && r.Base != nil {
				f.produce(g, r, f.rng.IntN(f.partitions))
			}
			r = g.last
		}
		f.produce(g, r, f.rng.IntN(f.partitions))
		s.progress[t]++
		return false
	}
	delete(s.progress, t)
	s.Finish(t, nil)
	return true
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
		at := &generation{Generation: e.Generation(), values: values, flaw: unfinished}
		g.records, g.atSite = w.chunks(at), append(g.atSite, at)
		if g.last = g.records[len(g.records)-1]; e.Base != nil {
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

// checkRemoval checks that --after removes only content that has been at every site that the sender waits for.
func (s *sender) checkRemoval(name string, content []byte, _ plantest.Entry) {
	s.fleet.saw("file removed after its receipts")
	if !s.covers(func(w *world) bool { return w.hasHad(name, content) }) {
		s.fleet.failf("sender %s %s: %s holds %q", s.name, removedTooEarly, name, content)
	}
}

// covers reports whether something holds for all awaited sites, or for any site if none is named.
func (s *sender) covers(holds func(*world) bool) bool {
	if len(s.awaited) == 0 {
		return slices.ContainsFunc(s.fleet.sites, holds)
	}
	return !slices.ContainsFunc(s.awaited, func(w *world) bool { return !holds(w) })
}

// unrest says what the sender has yet to achieve, or nothing. At the shared path the other sender may have won.
func (s *sender) unrest() string {
	if s.up && len(s.Sending) > 0 {
		return "it is still sending"
	}
	for _, name := range s.names()[:2] {
		switch file := s.Files[name]; {
		case file == nil:
		case s.options.Remove:
			return name + " has not been removed"
		case !s.covers(func(w *world) bool {
			p := w.path(name)
			return p.object != nil && bytes.Equal(slices.Concat(p.generation(p.object.Generation.ID).values...), file.Content)
		}):
			return name + " has not arrived"
		}
	}
	return ""
}
