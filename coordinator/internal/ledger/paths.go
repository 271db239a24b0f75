package ledger

import (
	"fmt"
	"strings"
	"unique"

	"github.com/google/btree"
	"google.golang.org/protobuf/proto"

	"chunkline/coordinator/internal/ledger/internal/state"
)

// pathTable holds every remembered path. Most have nothing going on, and are
// sealed: kept as encoded bytes that never change, which is small, cheap for
// the garbage collector, and lets a snapshot share them.
//
// All but the paths themselves is derived, by enter and leave.
type pathTable struct {
	rows   *btree.BTreeG[*row] // every path, by name
	sealed *btree.BTreeG[*row] // by age, except those that have failed
	failed *btree.BTreeG[*row] // the other sealed paths, by age
	// unsealed has the active paths by age, for listings.
	unsealed *btree.BTreeG[*row]
	active   map[string]*state.Path
	rowOf    map[*state.Path]*row // of the active paths, and the one being edited

	leases   map[uint64]*state.Path
	due      *btree.BTreeG[timer] // paths with a task other than a restore, by Due
	restores *btree.BTreeG[timer] // paths with a restore, by Due
	idle     *btree.BTreeG[timer] // generations that wait for chunks, by Progress
	stalled  *btree.BTreeG[timer] // the same, if they have a StallReason
	blocking *btree.BTreeG[timer] // generations that hold an older one back for want of chunks, by Progress; and searches
	shelves  *btree.BTreeG[timer] // paths that have a shelf, by name
	failing  *btree.BTreeG[timer] // paths with a live generation whose tasks keep failing, by name

	watermarks offsetIndex
	// These name the active paths that have a marker held, and those whose versions keep being superseded.
	markers, outrun map[string]bool
	grants          map[request]int // leases, by the request that got them; runs' too

	// These have the held markers by their directory, and by the path that they wait for.
	markersIn, awaiting pathSets
	unread              offsetIndex // the offsets that markers and searches wait for

	// These have the paths with a live recipe by the other path that has its base: all, and those that wait for it.
	borrowers, awaitingBase pathSets

	// mirrors has the paths of manifests, by their mirrors' ids. Each always has a comparison due, and so is active.
	mirrors map[string]*state.Path

	counts     [state.Failed + 1]int64 // paths, by their newest generation
	unfinished int64                   // live generations

	scratch []byte
}

// row never changes once it is sealed, since snapshots share it.
type row struct {
	name    string // part of data, if there is any
	data    string // empty while the path is active
	updated int64
	state   state.State
	source  unique.Handle[string]
}

const degree = 32

func newPathTable() *pathTable {
	return &pathTable{
		rows:   btree.NewG(degree, func(a, b *row) bool { return a.name < b.name }),
		sealed: btree.NewG(degree, older), failed: btree.NewG(degree, older), unsealed: btree.NewG(degree, older),
		markersIn: pathSets{}, awaiting: pathSets{}, unread: newOffsetIndex(), blocking: newTimers(), shelves: newTimers(),
		watermarks: newOffsetIndex(), grants: map[request]int{}, markers: map[string]bool{}, outrun: map[string]bool{},
		borrowers: pathSets{}, awaitingBase: pathSets{}, mirrors: map[string]*state.Path{},
		active: map[string]*state.Path{}, rowOf: map[*state.Path]*row{},
		leases: map[uint64]*state.Path{},
		due:    newTimers(), restores: newTimers(), idle: newTimers(), stalled: newTimers(), failing: newTimers(),
	}
}

func older(a, b *row) bool { return a.updated < b.updated || a.updated == b.updated && a.name < b.name }

// byAge returns the index in which a sealed row belongs.
func (t *pathTable) byAge(r *row) *btree.BTreeG[*row] {
	if r.state == state.Failed {
		return t.failed
	}
	return t.sealed
}

// peek returns the named path for reading, or nil.
func (t *pathTable) peek(name string) *state.Path {
	if r, ok := t.rows.Get(&row{name: name}); ok {
		return t.read(r)
	}
	return nil
}

func (t *pathTable) read(r *row) *state.Path {
	if r.data == "" {
		return t.active[r.name]
	}
	p := &state.Path{}
	if err := proto.Unmarshal([]byte(r.data), p); err != nil {
		panic(fmt.Sprintf("ledger: sealed path %q does not decode: %v", r.name, err))
	}
	return p
}

// leave takes the named path out of every index but rows, so that it can be
// changed. The path has no generations if it is new.
//
// A search of rows is what costs more as the ledger grows, so edits make only one
// from the time that a path becomes active until it is sealed.
func (t *pathTable) leave(name string) *state.Path {
	if p, ok := t.active[name]; ok {
		t.counts[t.rowOf[p].state]--
		t.unsealed.Delete(t.rowOf[p])
		delete(t.active, name)
		delete(t.leases, p.Lease.GetToken())
		t.index(p, -1, (*btree.BTreeG[timer]).Delete)
		return p
	}
	r := &row{name: name}
	var p *state.Path
	if sealed, known := t.rows.ReplaceOrInsert(r); known {
		t.counts[sealed.state]--
		t.byAge(sealed).Delete(sealed)
		p = t.read(sealed)
	} else {
		p = &state.Path{Name: name}
	}
	t.rowOf[p] = r
	return p
}

// restore adds a path from a snapshot.
func (t *pathTable) restore(p *state.Path) {
	vacant := t.leave(p.Name)
	t.rowOf[p] = t.rowOf[vacant]
	delete(t.rowOf, vacant)
	t.enter(p)
}

// enter is the inverse of leave.
func (t *pathTable) enter(p *state.Path) {
	r := t.rowOf[p]
	if len(p.Generations) == 0 {
		t.rows.Delete(r)
		delete(t.rowOf, p)
		return
	}
	newest := p.Generations[0]
	r.updated, r.state, r.source = newest.Updated, newest.State, unique.Make(newest.File.Sender())
	t.counts[r.state]++
	if inactive(p) {
		t.scratch = appendEncoded(t.scratch[:0], p)
		r.data = string(t.scratch)
		at := strings.Index(r.data, r.name)
		r.name = r.data[at : at+len(r.name)]
		t.byAge(r).ReplaceOrInsert(r)
		delete(t.rowOf, p)
		return
	}
	t.active[p.Name] = p
	t.unsealed.ReplaceOrInsert(r)
	if p.Lease != nil {
		t.leases[p.Lease.Token] = p
	}
	t.index(p, +1, (*btree.BTreeG[timer]).ReplaceOrInsert)
}

func inactive(p *state.Path) bool { return p.Lease == nil && p.Due == 0 && !p.HasLive() }

func (t *pathTable) remove(r *row) {
	t.byAge(r).Delete(r)
	t.rows.Delete(r)
	t.counts[r.state]--
}

// scan visits the rows after the given name that have the prefix, in order,
// while visit returns true.
func (t *pathTable) scan(prefix, after string, visit func(*row) bool) {
	t.rows.AscendGreaterOrEqual(&row{name: max(prefix, after)}, func(r *row) bool {
		return strings.HasPrefix(r.name, prefix) && (r.name == after || visit(r))
	})
}

// edit is the only way in which a path changes. It ends with schedule, which offers
// the merge of a generation that has become Merging to the next claim.
func (l *Ledger) edit(name string, change func(*state.Path)) {
	p := l.paths.leave(name)
	l.wakeLenders(p)
	change(p)
	l.advance(p)
	l.wakeLenders(p)
	l.schedule(p)
	l.trim(p)
	fillShelf(p)
	l.paths.enter(p)
	l.wakeAfterEdit(name)
}
