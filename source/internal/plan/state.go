package plan

import (
	"cmp"
	"container/heap"
	"strings"
	"time"

	"chunkline/source/internal/model"
)

// file is what the planner remembers of a name. A watcher has one for every file in its directory, so it is small,
// and leaves the rest to the journal.
type file struct {
	key     string
	version model.Version
	since   time.Time // when this version was first seen, or was found to need sending
	askAt   time.Time // until when its receipt is awaited before it is requested
	problem string    // as last reported
	unsent  *unsent   // nil unless it has content that Kafka lacks
	job     *job      // nil unless Options.Once is set
	debts   []debt    // one for each site that lacks its generation
	scan    uint32    // the last that saw it

	rotation *rotation // nil unless the file has left its name
	rotated  int64     // for model.File.Rotated

	timer  int32 // its place in its heap of Planner.timers plus one, or zero
	wake   time.Time
	onWake depth

	wanted, asked depth // of the next inspection, and of the one under way
	standing      standing
	expiredHolds  uint8 // in a row

	busy   bool // it is being sent or verified, and only that may write its entry
	stale  bool // it was seen to change while busy
	gone   bool // it is forgotten, or in a run, has ended
	first  bool // it goes ahead of the others
	marker bool
	held   bool // it is a marker that waits in its folder

	unlisted bool // it is a mirror's, and needs a new generation whatever the journal has

	untold bool // a watcher has sent it, and has yet to report that it is published or left out

	rewritten bool // its last change was in place, and no append
	unsettled bool // it was sent before it had come to rest
	refused   bool // a pipeline has failed or superseded its last generation
	writer    bool // it is sent, and is to be looked at again once it is no longer open for writing
	invisible bool // that writer is not known to exist, but cannot be ruled out
}

// standing is how far a file's latest version has come.
type standing uint8

const (
	pending    standing = iota // it is to be sent, or has yet to be compared with its entry
	unsendable                 // for the reason in file.problem
	awaiting                   // Kafka has it
	answered                   // no further receipt is awaited
)

// depth is what an inspection is for.
type depth uint8

const (
	stat    depth = 1 << iota // to see whether the file has changed
	decide                    // to decide about it even if it has not
	writers                   // to learn whether it is open for writing
	traced                    // it follows a Trace

	closely = stat | decide | writers
)

// keyOf identifies a file. A run may have several roots, and a watcher has one.
func (p *Planner) keyOf(local model.File) string {
	if p.opts.Once {
		return local.Root + "\x00" + local.Name
	}
	return local.Name
}

// track returns the state of a name, which it creates if there is none.
func (p *Planner) track(local model.File) *file {
	key := p.keyOf(local)
	if p.files[key] == nil {
		p.files[key] = &file{key: key, first: p.opts.First != nil && p.opts.First(local)}
	}
	p.files[key].scan = p.scans
	return p.files[key]
}

// describe returns a file as it was last seen. A watcher's has no Path, which may depend on a date.
func (p *Planner) describe(f *file) model.File {
	if f.job != nil {
		return f.job.file
	}
	return model.File{Root: p.opts.Root, Name: f.key, Version: f.version}
}

func (p *Planner) local(f *file) string { return p.describe(f).Local() }

// Version returns the version in which a watcher last saw a name, and whether it knows the name.
func (p *Planner) Version(name string) (model.Version, bool) {
	if f := p.files[name]; f != nil {
		return f.version, true
	}
	return model.Version{}, false
}

func (p *Planner) forget(f *file) {
	if f.busy {
		f.stale = true
		return
	}
	p.timers.stop(f)
	p.clearUnsent(f)
	if !p.opts.Once {
		p.writeOff(f)
	}
	f.gone, f.held = true, false
	delete(p.files, f.key)
}

// inspect has the next Take ask for an inspection.
func (p *Planner) inspect(f *file, d depth) {
	if f.wanted == 0 {
		p.inspecting = append(p.inspecting, f)
	}
	f.wanted |= d
}

// occupy makes a file busy.
func (p *Planner) occupy(f *file) {
	p.timers.stop(f)
	f.busy, f.held = true, false
}

// release ends a file's time as busy.
func (p *Planner) release(f *file) {
	if f.rotation != nil {
		p.inspect(f, closely)
	} else if f.stale {
		p.inspect(f, stat)
	}
	p.out.Replay = append(p.out.Replay, p.early[f]...)
	delete(p.early, f)
	f.busy, f.stale = false, false
}

// timers is the files that wait for a time. Those that go first are apart, so that they wait behind no other.
type timers struct{ first, rest timerHeap }

func (t *timers) of(f *file) *timerHeap {
	if f.first {
		return &t.first
	}
	return &t.rest
}

// start has a file inspected at a time, in place of any earlier such plan.
func (t *timers) start(f *file, at time.Time, d depth) {
	t.stop(f)
	f.wake, f.onWake = at, d
	heap.Push(t.of(f), f)
}

func (t *timers) stop(f *file) {
	if f.timer > 0 {
		heap.Remove(t.of(f), int(f.timer-1))
	}
}

// timerHeap is files by when they wake. Names break ties, so the order never depends on a map's.
type timerHeap []*file

func (t timerHeap) due(now time.Time) bool { return len(t) > 0 && !now.Before(t[0].wake) }

func (t timerHeap) Len() int { return len(t) }

func (t timerHeap) Less(i, j int) bool {
	return cmp.Or(t[i].wake.Compare(t[j].wake), byKey(t[i], t[j])) < 0
}

func (t timerHeap) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].timer, t[j].timer = int32(i+1), int32(j+1)
}

func (t *timerHeap) Push(x any) {
	f, _ := x.(*file)
	*t = append(*t, f)
	f.timer = int32(len(*t))
}

func (t *timerHeap) Pop() any {
	last := len(*t) - 1
	f := (*t)[last]
	(*t)[last], f.timer = nil, 0
	*t = (*t)[:last]
	return f
}

func byKey(a, b *file) int { return strings.Compare(a.key, b.key) }
