package simulation

import (
	"bytes"
	"fmt"
	"maps"
	pathpkg "path"
	"slices"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/manifest"
	"chunkline/source/plantest"
)

const (
	mirrorPrefix  = "app"
	manifestChunk = 256
	// anchor is a file that is never deleted, so the guard has no cause to refuse a manifest.
	anchor = "anchor"
	// contested is a name to which another sender writes too, and contestant the id of its generation.
	contested, contestant = "b", "other"
)

// mirrorNames are what the tree can have. Some are below others, so paths change their kind.
var mirrorNames = []string{"a", contested, "c/x", "d", "d/x", "d/y", "d/y/z"}

// mirrorSender is `watch --mirror`, or `send --mirror` run again and again.
type mirrorSender struct {
	*sender
	secrets  map[string]chunk.Secret // by id
	modified map[string]time.Time    // each generation's file, by id
	deltas   bool
	onSent   func(name string)         // may be nil
	trash    map[string]*plantest.File // the last file that was deleted at each name
}

func newMirrorSender(f *fleet, stateDir string) *mirrorSender {
	s := &mirrorSender{
		sender:  &sender{Sender: plantest.New(f.time()), fleet: f, name: "m"},
		secrets: map[string]chunk.Secret{}, modified: map[string]time.Time{}, trash: map[string]*plantest.File{}, deltas: f.chance(0.6),
	}
	s.options = plantest.Options{Mirror: true, Prefix: mirrorPrefix, Receipts: true, Delta: true, Skip: plantest.SkipPublished, Once: true}
	if f.chance(0.5) {
		s.options.Skip, s.options.Once, s.options.MinAge, s.options.Resends = plantest.SkipSent, false, f.between(0, 2*time.Second), 100
	}
	if f.chance(0.25) {
		s.options.MaxWait = 3 * time.Second
	}
	s.Tree = plantest.NewTree(stateDir)
	if s.Tree.Slow = f.chance(0.5); f.chance(0.5) {
		s.Tree.MaxDelete = manifest.Limit{Given: true, Percent: true, Most: 100}
	} else {
		s.Write(anchor, []byte(anchor))
	}
	s.NewID = func() string {
		secret := make(chunk.Secret, chunk.SecretSize)
		copy(secret, fmt.Sprint(f.rng.Uint64()))
		s.secrets[secret.ID(false)] = secret
		return secret.ID(false)
	}
	s.OnActions = func(a plantest.Actions) {
		for _, record := range a.Log {
			f.logf("the sender logs: %s", record.Message)
		}
		for _, r := range a.Report {
			f.logf("the sender reports %d of %s: %v", r.Kind, r.File.Path, r.Err)
			if s.onSent != nil && r.Err == nil {
				s.onSent(r.File.Name)
			}
		}
		f.seen[siteHealed] += len(a.Want)
		s.beat(a.Beat)
	}
	return s
}

func (s *mirrorSender) start() {
	f := s.fleet
	f.logf("the sender has %+v, slow passes %t", s.options, s.Tree.Slow)
	for range 4 {
		s.changeTheTree()
	}
	for range 3 + f.rng.IntN(8) {
		changes := 1 + f.rng.IntN(3)
		f.after(f.between(0, f.storm), func() {
			for range changes {
				s.changeTheTree()
			}
		})
	}
	if f.chance(0.3) {
		f.after(f.storm, s.regret)
	}
	for range f.rng.IntN(4) {
		f.after(f.between(0, f.storm), func() {
			if s.up && f.chance(0.3) {
				f.saw(journalLost)
				s.LoseState()
			}
			s.crash()
		})
	}
	s.restart()
	f.every(senderTick, func() bool {
		s.tick()
		return true
	})
}

// regret writes a file, and stops the sender as soon as Kafka has that. The file is then removed, or the one before put back.
func (s *mirrorSender) regret() {
	f, name := s.fleet, mirrorNames[0]
	if s.Tree.Links[name] != "" || s.Tree.Directories[name] {
		return
	}
	old := s.Files[name]
	s.Remove(name)
	s.Write(name, []byte("a mistake"))
	s.onSent = func(sent string) {
		if sent != name {
			return
		}
		f.saw(fileRegretted)
		s.onSent = nil
		f.after(0, func() {
			if s.Remove(name); old != nil {
				s.Files[name] = old
			}
			s.crash()
		})
	}
}

// vacate removes what is at a name or below it, and the files and links above it.
func (s *mirrorSender) vacate(name string) {
	inTheWay := func(other string) bool {
		return strings.HasPrefix(other+"/", name+"/") || strings.HasPrefix(name, other+"/")
	}
	for other, file := range s.Files {
		if inTheWay(other) {
			s.trash[other] = file
			s.Remove(other)
		}
	}
	maps.DeleteFunc(s.Tree.Links, func(other, _ string) bool { return inTheWay(other) })
	maps.DeleteFunc(s.Tree.Directories, func(other string, _ bool) bool { return inTheWay(other) })
}

// changeTheTree writes, replaces, renames, removes or puts back a file, or makes a link or an empty directory.
func (s *mirrorSender) changeTheTree() {
	f := s.fleet
	name, other := mirrorNames[f.rng.IntN(len(mirrorNames))], mirrorNames[f.rng.IntN(len(mirrorNames))]
	old, moved, deleted := s.Files[name], s.Files[other], s.trash[name]
	s.vacate(name)
	s.versions++
	switch choice := f.rng.IntN(12); {
	case choice < 3 && old != nil:
	case choice < 5 && deleted != nil:
		f.saw(filePutBack)
		s.Files[name] = deleted
	case choice < 7 && moved != nil:
		s.vacate(other)
		s.Write(name, moved.Content)
	case choice == 7 && name != contested:
		s.Tree.Links[name] = fmt.Sprint("target", s.versions%2)
	case choice == 8 && name != contested:
		s.Tree.Directories[name] = true
	default:
		if old != nil && f.chance(0.5) { // in place
			s.Files[name] = old
		}
		s.Write(name, fmt.Appendf(bytes.Repeat([]byte("the same"), f.rng.IntN(3)), "v%02d", s.versions))
	}
	f.logf("the tree has %q, %v and %v", slices.Sorted(maps.Keys(s.Files)), s.Tree.Links, s.Tree.Directories)
	if s.up && !s.options.Once && f.chance(0.7) { // otherwise the next scan finds it
		s.Scan()
	}
}

func (s *mirrorSender) tick() {
	f := s.fleet
	if !s.up {
		return
	}
	if s.Tick(f.time()); s.renewals != f.renewals && f.chance(0.5) {
		s.readRoster()
	}
	for len(s.events) > 0 && f.chance(0.95) {
		e := s.events[0]
		s.events = s.events[1:]
		s.Receipt(e)
	}
	for _, t := range slices.Clone(s.Sending) {
		s.cut(t)
		for range f.rng.IntN(8) {
			if s.produceNext(t) {
				break
			}
		}
	}
	switch {
	case s.Planner.Finished():
		f.logf("the run ends")
		s.beat(s.Planner.LastBeat(f.time()))
		s.stopFor(f.between(lease/4, 2*lease))
	case !s.options.Once && f.chance(0.1):
		s.Scan()
	}
}

// cut makes the records of a transfer's generation, if that is new.
func (s *mirrorSender) cut(t *plantest.Transfer) {
	f, e, size := s.fleet, t.Entry, senderChunk
	if f.sent[e.ID] != nil {
		return
	}
	if chunk.IsManifest(e.Path) {
		size = manifestChunk
		f.logf("the manifest %s is\n%s", e.ID, t.Content)
	}
	values := slices.Collect(slices.Chunk(t.Content, size))
	if len(values) == 0 { // the file has gone, and the generation will be cancelled
		values = [][]byte{nil}
	}
	g := &sent{}
	for i, w := range f.sites {
		// Only an applied manifest has an event and an executor, and no offset waits for those.
		at := &generation{
			Generation: e.Generation(), values: values, flaw: unfinished, lineage: e.Lineage, secret: s.secrets[e.ID],
			told: chunk.IsManifest(e.Path), executed: true,
		}
		g.full, g.atSite = w.chunks(at), append(g.atSite, at)
		if g.records = g.full; e.Base != nil && s.deltas {
			at.base = f.sent[e.Base.ID].atSite[i]
			g.records = recipes(g.full, at.base)
		}
		if !slices.ContainsFunc(g.records, func(r chunk.Record) bool { return r.Base != nil }) {
			at.base = nil
		}
	}
	f.sent[e.ID], s.modified[e.ID] = g, e.FileVersion.ModTime()
}

// contest has another sender write an ordinary file at a name of the mirror.
func (s *mirrorSender) contest() {
	f, g := s.fleet, &sent{}
	f.saw(nameContested)
	var records []chunk.Record
	for _, w := range f.sites {
		at := &generation{Generation: chunk.Generation{Path: pathpkg.Join(mirrorPrefix, contested), ID: contestant, Created: f.time()}}
		at.values, at.lineage = [][]byte{[]byte("theirs")}, []string{"", "theirs"}[f.seed%2]
		records, g.atSite = w.chunks(at), append(g.atSite, at)
	}
	f.produce(g, records[0], f.rng.IntN(f.partitions))
}
