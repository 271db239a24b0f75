package simulation

import (
	"flag"
	"fmt"
	"io"
	"os"
	pathpkg "path"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

const usualMirrorSeeds = 150

var mirrorSeeds = flag.Uint64("mirror-seeds", usualMirrorSeeds, "what -seeds is for TestMirrorSeeds")

// What the seeds of a mirror must reach between them.
const (
	fileRemoved         = "a mirror's file is removed"
	removedAgain        = "a removed file has come back, and is removed again"
	staleDeleteExpired  = "stale DELETE expired"
	staleRemovalRefused = "stale removal refused by the directory"
	staleShapeRefused   = "stale change of a link or directory refused"
	directoryInTheWay   = "a directory is in a file's way"
	fileInTheWay        = "a file or link is in a directory's way"
	manifestOvertaken   = "a manifest is overtaken"
	manifestLost        = "a manifest's file is lost"
	manifestExecuted    = "the executor has run for a manifest"
	siteHealed          = "a site wants files of the mirror"
	journalLost         = "the sender loses its journal"
	filePutBack         = "a deleted file is put back"
	fileRegretted       = "a file is taken back before any manifest lists it"
	nameContested       = "another sender writes to a name of the mirror"
	siteDamaged         = "a user deletes a file at a site"
)

var rareForMirrors = []string{
	fileRemoved, removedAgain, staleDeleteExpired, staleRemovalRefused, staleShapeRefused, directoryInTheWay, fileInTheWay,
	manifestOvertaken, manifestLost, manifestExecuted, siteHealed, journalLost, filePutBack, fileRegretted, nameContested, siteDamaged,
	"published from a base at another path", "resent to a site", "new epoch", "gap",
}

// mirrorRun is a run in which one sender mirrors a changing tree to up to three sites.
type mirrorRun struct {
	*fleet
	stateDir string
	sender   *mirrorSender
	// meddles has other programs change the mirror's paths, which a site notices only when it next compares.
	meddles bool
}

func newMirrorRun(seed uint64, trace io.Writer, stateDirs string) *mirrorRun {
	f := newFleet(newClock(seed, trace))
	if f.senders = nil; !f.converges {
		f.planSites()
	}
	f.converges = true
	m := &mirrorRun{fleet: f, stateDir: fmt.Sprint(stateDirs, "/", seed), meddles: f.chance(0.3)}
	m.sender = newMirrorSender(f, m.stateDir)
	for _, w := range f.sites {
		w.mirror = &replica{
			world: w, sender: m.sender, entries: map[string]storage.Entry{}, claims: map[string]bool{}, foreign: map[*path]*storage.Object{},
			runs: map[uint64]execution{}, executed: map[execution]bool{}, applied: map[*generation]bool{},
		}
		w.onEvent, w.consumer, w.directory, w.executes = w.mirror.hear, false, f.chance(0.5), f.chance(0.5)
		w.replays, w.container, w.unsigned = f.chance(0.4), w.container && !w.directory, false
	}
	return m
}

// run runs the seed to its end, or to the first broken promise.
func (m *mirrorRun) run() error {
	defer os.RemoveAll(m.stateDir) //nolint:errcheck // the test's own folder goes in the end
	defer m.sender.Tree.Close()
	return m.guard(func() {
		for _, w := range m.sites {
			w.setUp()
			w.mirror.furnish()
			w.start()
		}
		m.sender.start()
		if m.meddles {
			m.meddle()
		}
		m.runFor(m.storm)
		for _, w := range m.sites {
			w.calm()
		}
		m.attendToSites()
		if m.meddles {
			m.awaitRest(func() string { return m.eachSite((*world).unrest) })
			for _, w := range m.remaining() {
				w.coordinator.depose() // its workers join the next leader, and that has them compare
			}
		}
		m.awaitRest(m.unrest)
		m.readAgain()
		m.awaitRest(m.unrest)
		for _, w := range m.remaining() {
			w.mirror.checkOutcome()
		}
		for _, w := range m.sites {
			for len(w.processes) > 0 {
				w.processes[0].crash()
			}
		}
	})
}

// readAgain has each site read all that Kafka still has, which includes deleted files.
func (m *mirrorRun) readAgain() {
	for _, w := range m.remaining() {
		w.kafka.rewind()
		w.coordinator.replay("", false)
	}
}

func (m *mirrorRun) unrest() string {
	return m.eachSite(func(w *world) string { return w.mirror.unrest() })
}

func (m *mirrorRun) eachSite(unrest func(*world) string) string {
	for _, w := range m.remaining() {
		if left := unrest(w); left != "" {
			return w.group + ": " + left
		}
	}
	return ""
}

// furnish gives the site its paths, and files that are not the mirror's: a user's, another sender's, one of a mirror
// within this one, and one with the mirror's own id that lies beside its prefix.
func (r *replica) furnish() {
	r.paths = []*path{{name: chunk.ManifestPath(mirrorPrefix)}}
	for _, name := range slices.Concat(mirrorNames, []string{anchor}) {
		r.paths = append(r.paths, &path{name: mirrorPrefix + "/" + name})
	}
	for _, foreign := range [][2]string{{"app/c/notes"}, {"app/plain", "theirs"}, {"app/e/x", chunk.MirrorID("app/e")}, {"apple", chunk.MirrorID(mirrorPrefix)}} {
		p, lineage := &path{name: foreign[0]}, foreign[1]
		object := &storage.Object{Size: 1, ETag: p.name, Lineage: lineage}
		if lineage != "" {
			object.Generation = &chunk.Generation{Path: p.name, ID: "foreign", Created: origin.Add(-time.Hour)}
		}
		if r.flaw == mistakesLineages {
			object.Lineage = chunk.MirrorID(mirrorPrefix)
		}
		p.own = &file{path: p, object: object, values: [][]byte{{'f'}}}
		r.paths, r.foreign[p] = append(r.paths, p), object
		r.put(storage.Entry{Path: p.name, Size: 1})
	}
}

func (m *mirrorRun) meddle() {
	m.after(m.between(0, m.storm), m.sender.contest)
	for _, w := range m.sites {
		for range 3 {
			m.after(m.between(0, m.storm), func() {
				if p := pick(w, w.paths...); p.object != nil {
					w.mirror.lose(p)
				}
			})
		}
	}
}

// lose is a user who deletes a file, and the directories that this leaves empty.
func (r *replica) lose(p *path) {
	r.saw(siteDamaged)
	r.logf("%s loses %s", r.group, p.name)
	g := p.generation(p.object.Generation.ID)
	g.taken, g.deletedByUser, p.replayed = true, true, true
	r.drop(p.name)
	if r.amnesia { // nothing may then tell that an old record is old
		p.visible = nil
	}
	for dir := pathpkg.Dir(p.name); r.entries[dir].Mode.IsDir() && !r.hasAnyIn(dir); dir = pathpkg.Dir(dir) {
		r.drop(dir)
	}
}

func TestMirrorSeeds(t *testing.T) {
	stateDirs := t.TempDir()
	runSeeds(t, *mirrorSeeds, usualMirrorSeeds, rareForMirrors, func(seed uint64, trace io.Writer) (tally, error) {
		m := newMirrorRun(seed, trace, stateDirs)
		return m.seen, m.run()
	})
}

func TestAMirrorSeedRepeatsItself(t *testing.T) {
	for seed := uint64(1); seed <= 3; seed++ {
		var once, again strings.Builder
		_ = newMirrorRun(seed, &once, t.TempDir()).run() // TestMirrorSeeds judges the outcome
		_ = newMirrorRun(seed, &again, t.TempDir()).run()
		if once.Len() == 0 || once.String() != again.String() {
			t.Errorf("seed %d took different steps: traces of %d and %d bytes", seed, once.Len(), again.Len())
		}
	}
}

// caught fails unless some seed breaks a check once its sites are at fault.
func caught(t *testing.T, check string, fault func(*replica)) {
	t.Helper()
	stateDirs := t.TempDir()
	for seed := uint64(1); seed <= 1000; seed++ {
		m := newMirrorRun(seed, nil, stateDirs)
		for _, w := range m.sites {
			fault(w.mirror)
		}
		if err := m.run(); err != nil && strings.Contains(err.Error(), check) {
			t.Logf("seed %d: %v", seed, err)
			return
		}
	}
	t.Errorf("no seed failed with %q", check)
}

func TestFaultyStoresOfAMirrorAreCaught(t *testing.T) {
	t.Run("no fence", func(t *testing.T) { caught(t, removesNewerFile, func(r *replica) { r.flaw = fencesNoRemoval }) })
	t.Run("nothing kept", func(t *testing.T) {
		caught(t, "a removal "+lastCopyLost, func(r *replica) { r.losesKept = true })
	})
	t.Run("incomplete listing", func(t *testing.T) {
		caught(t, "though the sender has deleted it", func(r *replica) { r.flaw = hidesDeleted })
	})
	t.Run("wrong lineage", func(t *testing.T) { caught(t, changesForeign, func(r *replica) { r.flaw = mistakesLineages }) })
}
