package ledger

import (
	"cmp"
	"fmt"
	"unique"

	"github.com/google/btree"
	"google.golang.org/protobuf/proto"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledger/internal/state"
)

// pathTable holds every remembered path. Most have nothing going on, and are
// sealed: kept as encoded bytes that never change, which is small, cheap for
// the garbage collector, and lets a snapshot share them.
//
// All but the paths themselves is derived, by enter and leave.
type pathTable struct {
	rows   *btree.BTreeG[*row] // every path, by name
	sealed *btree.BTreeG[*row] // by age
	active map[string]*state.Path

	leases    map[uint64]*state.Path
	due       *btree.BTreeG[timer] // paths with a task other than a refetch, by Due
	refetches *btree.BTreeG[timer] // paths with a refetch, by Due
	idle      *btree.BTreeG[timer] // generations that wait for chunks, by Progress
	suspects  *btree.BTreeG[timer] // the same, if they have a Suspicion

	floors floorIndex
	grants map[request]int // leases, by the request that got them; runs' too

	counts     [state.State_STATE_FAILED + 1]int64 // paths, by their newest generation
	unfinished int64                               // live generations
}

// row is immutable once it is in a tree.
type row struct {
	name    string
	data    []byte // nil while the path is active
	updated int64
	state   state.State
	source  unique.Handle[string]
}

type timer struct {
	at     int64
	path   string
	number int // a generation's position in the path's list, or a run's number
}

const degree = 32

func newTimers() *btree.BTreeG[timer] {
	return btree.NewG(degree, func(a, b timer) bool {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.path, b.path), cmp.Compare(a.number, b.number)) < 0
	})
}

func newPathTable() *pathTable {
	return &pathTable{
		rows: btree.NewG(degree, func(a, b *row) bool { return a.name < b.name }),
		sealed: btree.NewG(degree, func(a, b *row) bool {
			return a.updated < b.updated || a.updated == b.updated && a.name < b.name
		}),
		floors: newFloorIndex(), grants: map[request]int{},
		active: map[string]*state.Path{},
		leases: map[uint64]*state.Path{},
		due:    newTimers(), refetches: newTimers(), idle: newTimers(), suspects: newTimers(),
	}
}

// peek returns the named path for reading, or nil.
func (t *pathTable) peek(name string) *state.Path {
	if r, ok := t.rows.Get(&row{name: name}); ok {
		return t.read(r)
	}
	return nil
}

func (t *pathTable) read(r *row) *state.Path {
	if r.data == nil {
		return t.active[r.name]
	}
	p := &state.Path{}
	if err := proto.Unmarshal(r.data, p); err != nil {
		panic(fmt.Sprintf("ledger: sealed path %q does not decode: %v", r.name, err))
	}
	return p
}

// leave takes the named path out of every index, so that it can be changed.
// The path has no generations if it is new.
func (t *pathTable) leave(name string) *state.Path {
	r, ok := t.rows.Get(&row{name: name})
	if !ok {
		return &state.Path{Name: name}
	}
	p := t.read(r)
	t.counts[r.state]--
	if r.data != nil {
		t.sealed.Delete(r)
		return p
	}
	delete(t.active, name)
	delete(t.leases, p.Lease.GetToken())
	t.index(p, -1, (*btree.BTreeG[timer]).Delete)
	return p
}

// enter is the inverse of leave.
func (t *pathTable) enter(p *state.Path) {
	if len(p.Generations) == 0 {
		return
	}
	newest := p.Generations[0]
	r := &row{name: p.Name, updated: newest.Updated, state: newest.State, source: unique.Make(newest.File.Source)}
	if p.Lease == nil && p.Due == 0 && newestLive(p) == nil {
		r.data = encode(p)
		t.sealed.ReplaceOrInsert(r)
	} else {
		t.active[p.Name] = p
		if p.Lease != nil {
			t.leases[p.Lease.Token] = p
		}
		t.index(p, +1, (*btree.BTreeG[timer]).ReplaceOrInsert)
	}
	t.counts[r.state]++
	t.rows.ReplaceOrInsert(r)
}

func (t *pathTable) index(p *state.Path, sign int64, change func(*btree.BTreeG[timer], timer) (timer, bool)) {
	t.countGrant(p.Lease, int(sign))
	if p.Due != 0 {
		tree := t.due
		if kind, _ := nextTask(p); kind == wire.Task_KIND_REFETCH {
			tree = t.refetches
		}
		change(tree, timer{at: p.Due, path: p.Name})
	}
	for i, g := range p.Generations {
		if !live(g) {
			continue
		}
		t.unfinished += sign
		if !g.Published {
			t.floors.change(p.Name, g.Origins, sign)
		}
		if g.State == state.State_STATE_RECEIVING && g.Ending == nil && !hasLost(g) {
			tree := t.idle
			if g.Suspicion != "" {
				tree = t.suspects
			}
			change(tree, timer{g.Progress, p.Name, i})
		}
	}
}

type request struct {
	worker string
	number uint64
}

func (t *pathTable) countGrant(lease *state.Lease, sign int) {
	if lease == nil {
		return
	}
	r := request{lease.Worker, lease.Request}
	if t.grants[r] += sign; t.grants[r] == 0 {
		delete(t.grants, r)
	}
}

func (t *pathTable) remove(r *row) {
	t.sealed.Delete(r)
	t.rows.Delete(r)
	t.counts[r.state]--
}

// scan visits the rows after the given name that have the prefix, in order,
// while visit returns true.
func (t *pathTable) scan(prefix, after string, visit func(*row) bool) {
	t.rows.AscendGreaterOrEqual(&row{name: max(prefix, after)}, func(r *row) bool {
		if len(r.name) < len(prefix) || r.name[:len(prefix)] != prefix {
			return false
		}
		return r.name == after || visit(r)
	})
}

func encode(m proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		panic(fmt.Sprintf("ledger: state does not encode: %v", err))
	}
	return data
}

// edit is the only way in which a path changes.
func (l *Ledger) edit(name string, change func(*state.Path)) {
	p := l.paths.leave(name)
	change(p)
	l.advance(p)
	l.schedule(p)
	trim(p)
	l.paths.enter(p)
}
