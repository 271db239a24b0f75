package system

import (
	"errors"
	"net/http"
	"slices"

	"chunkline/deploy/testing/faults"
)

// disturb applies an action to the requests that match, from now on, and passes the others.
func (p *pipeline) disturb(action faults.Action, match func(faults.Request) bool) {
	p.Proxy.SetRule(func(r faults.Request) faults.Action {
		if match(r) {
			return action
		}
		return faults.Pass()
	})
}

func (p *pipeline) clearFaults() { p.Proxy.SetRule(nil) }

// hold keeps back every request for op on a key, until the gate is released.
func (p *pipeline) hold(op faults.Op, key string) *faults.Gate {
	gate := faults.NewGate()
	p.disturb(faults.Hold(gate), func(r faults.Request) bool { return r.Op == op && r.Key == key })
	return gate
}

func (p *pipeline) awaitHeld(gate *faults.Gate) {
	p.t.Helper()
	p.await("a request to be held", func() error {
		select {
		case <-gate.Arrived():
			return nil
		default:
			return errors.New("none has come")
		}
	})
}

// release returns once the store has answered all that the gate held.
func (p *pipeline) release(gate *faults.Gate) {
	p.t.Helper()
	p.clearFaults()
	gate.Release()
	p.await("the held requests to end", func() error {
		if len(p.exchanges(func(e faults.Exchange) bool { return e.Fault == faults.FaultHold && !e.Done })) > 0 {
			return errors.New("one is under way")
		}
		return nil
	})
}

func (p *pipeline) exchanges(match func(faults.Exchange) bool) []faults.Exchange {
	return slices.DeleteFunc(p.Proxy.Log(), func(e faults.Exchange) bool { return !match(e) })
}

// wrote matches the requests by which the store made an object visible at a path.
func wrote(path string) func(faults.Exchange) bool {
	return func(e faults.Exchange) bool {
		return e.Key == path && (e.Op == faults.OpPut || e.Op == faults.OpComplete) && e.Status == http.StatusOK
	}
}

// written counts an upload once, since some stores answer a repeated Complete with 200.
func (p *pipeline) written(path string, times int) {
	p.t.Helper()
	sameUpload := func(a, b faults.Exchange) bool { return a.UploadID != "" && a.UploadID == b.UploadID }
	if got := len(slices.CompactFunc(p.exchanges(wrote(path)), sameUpload)); got != times {
		p.t.Errorf("%q was written %d times, want %d", path, got, times)
	}
}
