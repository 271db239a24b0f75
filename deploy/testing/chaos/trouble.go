package main

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"chunkline/deploy/testing/faults"
)

// trouble is the spells under way at the proxy before the store.
type trouble struct {
	mu     sync.Mutex
	random *rand.Rand
	spells []kind
}

func newTrouble(seed uint64) *trouble { return &trouble{random: rand.New(rand.NewPCG(seed, 1))} }

func (t *trouble) begin(k kind) (end func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.spells = append(t.spells, k)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		i := slices.Index(t.spells, k)
		t.spells = slices.Delete(t.spells, i, i+1)
	}
}

// rule lets a spell disturb about half of the requests.
func (t *trouble) rule(r faults.Request) faults.Action {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.spells) == 0 || t.random.IntN(2) == 0 {
		return faults.Pass()
	}
	offset := t.random.Int64N(max(r.Size, 64<<10))
	switch spell := t.spells[t.random.IntN(len(t.spells))]; {
	case spell == delayRequests:
		return faults.Delay(time.Duration(t.random.Int64N(int64(2 * time.Second))))
	case spell == holdWrites && publishes(r):
		gate := faults.NewGate()
		time.AfterFunc(lease+time.Duration(t.random.Int64N(int64(lease))), gate.Release)
		return faults.Hold(gate)
	case spell == refuseRequests:
		refusals := []faults.Action{faults.Refuse(http.StatusServiceUnavailable, "SlowDown"), faults.Refuse(http.StatusInternalServerError, "InternalError"), faults.Cut()}
		if r.Op == faults.OpComplete {
			refusals = append(refusals, faults.ErrorIn200("InternalError"))
		}
		return refusals[t.random.IntN(len(refusals))]
	case spell == truncateTransfers && r.Size > 0:
		return faults.TruncateRequest(offset)
	case spell == truncateTransfers && r.Op != faults.OpHead:
		return faults.TruncateResponse(offset)
	case spell == damageTransfers && r.Size > 0:
		return faults.FlipRequest(offset)
	case spell == damageTransfers && r.Op != faults.OpHead:
		return faults.FlipResponse(offset)
	case spell == dropReplies:
		return faults.DropReply()
	}
	return faults.Pass()
}
