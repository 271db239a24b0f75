package main

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"chunkline/deploy/testing/faults"
)

// storeFaults is the faults that are active at the proxy in front of the store.
type storeFaults struct {
	mu     sync.Mutex
	random *rand.Rand
	active []kind
}

func newStoreFaults(seed uint64) *storeFaults {
	return &storeFaults{random: rand.New(rand.NewPCG(seed, 1))}
}

func (t *storeFaults) begin(k kind) (end func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active = append(t.active, k)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		i := slices.Index(t.active, k)
		t.active = slices.Delete(t.active, i, i+1)
	}
}

// rule lets an active fault disturb about half of the requests.
func (t *storeFaults) rule(r faults.Request) faults.Action {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.active) == 0 || t.random.IntN(2) == 0 {
		return faults.Pass()
	}
	offset := t.random.Int64N(max(r.Size, 64<<10))
	switch chosen := t.active[t.random.IntN(len(t.active))]; {
	case chosen == delayRequests:
		return faults.Delay(time.Duration(t.random.Int64N(int64(2 * time.Second))))
	case chosen == holdWrites && publishes(r):
		gate := faults.NewGate()
		time.AfterFunc(lease+time.Duration(t.random.Int64N(int64(lease))), gate.Release)
		return faults.Hold(gate)
	case chosen == refuseRequests:
		refusals := []faults.Action{faults.Refuse(http.StatusServiceUnavailable, "SlowDown"), faults.Refuse(http.StatusInternalServerError, "InternalError"), faults.Cut()}
		if r.Op == faults.OpComplete {
			refusals = append(refusals, faults.ErrorIn200("InternalError"))
		}
		return refusals[t.random.IntN(len(refusals))]
	case chosen == truncateTransfers && r.Size > 0:
		return faults.TruncateRequest(offset)
	case chosen == truncateTransfers && r.Op != faults.OpHead:
		return faults.TruncateResponse(offset)
	case chosen == damageTransfers && r.Size > 0:
		return faults.FlipRequest(offset)
	case chosen == damageTransfers && r.Op != faults.OpHead:
		return faults.FlipResponse(offset)
	case chosen == dropReplies:
		return faults.DropReply()
	}
	return faults.Pass()
}
