package coordinator

import (
	"cmp"
	"io"
	"sync"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
)

// replica is this node's copy of the ledger, as Raft's state machine.
type replica struct {
	mu     sync.Mutex
	ledger *ledger.Ledger
	// changed is closed, and replaced, whenever the ledger changes.
	changed chan struct{}
	// term is set while this node leads.
	term *term
	// preview is the ledger with all of this node's log, which is shown until Raft applies an entry. It may be nil.
	preview *ledger.Ledger
	applied bool // an entry, since this process began
}

func newReplica() *replica {
	return &replica{ledger: ledger.New(), changed: make(chan struct{})}
}

// applied is the result of a log entry. Only the node that proposed the entry gets it.
type applied struct {
	reply      *wire.Reply
	deliveries []time.Duration
}

func (r *replica) Apply(entry []byte) (*applied, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.preview, r.applied = nil, true
	close(r.changed)
	r.changed = make(chan struct{})
	reply, err := r.ledger.Apply(entry)
	return &applied{reply, r.ledger.Deliveries()}, err
}

func (r *replica) Snapshot() func(io.Writer) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ledger.Snapshot().Write
}

func (r *replica) Restore(snapshot io.Reader) error {
	restored, err := ledger.Restore(snapshot)
	if err != nil {
		return err
	}
	r.with(func(*ledger.Ledger) { r.ledger, r.preview = restored, nil })
	return nil
}

// with runs f while nothing else touches the ledger or the leader's memory.
func (r *replica) with(f func(*ledger.Ledger)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f(r.ledger)
}

// view is with for showing the ledger, which without a leader may be the preview.
func (r *replica) view(f func(*ledger.Ledger)) {
	r.with(func(l *ledger.Ledger) { f(cmp.Or(r.preview, l)) })
}

func (r *replica) leading() (t *term) {
	r.with(func(*ledger.Ledger) { t = r.term })
	return t
}
