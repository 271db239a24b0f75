package api

import (
	"testing"
	"testing/synctest"
	"time"

	"chunkline/coordinator/api/wire"
)

func TestOnlyABusyLinkWaitsForItsBatchToFill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &Link{sending: maxCalls, filled: make(chan struct{}, 1), limiter: newCallLimiter()} // the test is the sender
		add := func(ops int) {
			for range ops {
				l.enqueue(&pending{op: &wire.Op{}})
			}
		}
		take := func(ops int, wait time.Duration) {
			t.Helper()
			began := time.Now()
			if got := len(l.take()); got != ops || time.Since(began) != wait {
				t.Errorf("%d ops went after %s, want %d after %s", got, time.Since(began), ops, wait)
			}
		}
		for range callBurst {
			add(1)
			take(1, 0)
		}
		add(3)
		take(3, callInterval)
		add(flushOps)
		take(flushOps, 0)

		add(1)
		time.AfterFunc(callInterval/5, func() { add(flushOps - 1) })
		take(flushOps, callInterval/5)
		add(1)
		time.AfterFunc(callInterval/5, func() { l.enqueue(&pending{op: &wire.Op{Kind: &wire.Op_Segment{Segment: &wire.Segment{}}}}) })
		take(2, callInterval/5)
	})
}
