package coordinator

import (
	"context"
	"sync"
	"time"

	"chunkline/cluster"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledger"
)

const tickInterval = 100 * time.Millisecond

// term is one spell of this node as the leader.
type term struct {
	leader *ledger.Leader // used under the replica's lock
	chores chorePace      // likewise
	// upgradeWarning says which members keep the ledger at an older format. It too is used under the lock.
	upgradeWarning string
	done           <-chan struct{}
	// commits is read-locked while an entry is on its way. None may outlive the
	// term: it would carry the term's clock into a ledger restored after it.
	commits sync.RWMutex
}

// lead opens a term, and keeps its time until it ends.
func (c *coordinator) lead(ctx context.Context) {
	t := &term{done: ctx.Done()}
	defer t.awaitCommits()
	c.replica.with(func(l *ledger.Ledger) { t.leader = ledger.NewLeader(l, time.Now()) })
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	tick := func() bool {
		select {
		case <-ctx.Done():
			return false
		case <-ticker.C:
			return true
		}
	}

	configure := &wire.Configure{Settings: c.Settings.wire(), Seed: randomName()}
	for {
		if _, err := c.commit(ctx, t, &wire.Submission{Ops: []*wire.Op{{Kind: &wire.Op_Configure{Configure: configure}}}}); err == nil {
			break
		}
		if !tick() {
			return
		}
	}
	// A new ledger is upgraded before its first worker joins. Any other serves at
	// once, because a member that is down takes seconds to time out.
	var unused bool
	c.replica.with(func(l *ledger.Ledger) { unused = l.Status().Pipeline == nil })
	if unused {
		c.upgrade(ctx, t)
	}
	var upgrading sync.WaitGroup
	defer upgrading.Wait()
	upgrading.Go(func() { c.upgradeWhenSupported(ctx, t) })

	c.replica.with(func(*ledger.Ledger) { c.replica.term = t })
	c.Log.Info("leading")
	defer c.Log.Info("no longer leading")
	defer c.replica.with(func(*ledger.Ledger) { c.replica.term = nil })

	for tick() {
		var due *wire.Submission
		c.replica.with(func(l *ledger.Ledger) { due = t.leader.Tick(l, time.Now()) })
		if due == nil {
			continue
		}
		// After a failure the next tick finds the same things due.
		if _, err := c.commit(ctx, t, due); err == nil && len(due.Ops) > 0 {
			c.Log.Warn("leases lapsed; their tasks go to other workers", "count", len(due.Ops))
		}
	}
}

func (c *coordinator) commit(ctx context.Context, t *term, s *wire.Submission) (*wire.Reply, error) {
	t.commits.RLock()
	defer t.commits.RUnlock()
	select {
	case <-t.done:
		return nil, cluster.ErrNotLeader
	default:
	}
	var stamp ledger.Stamp
	c.replica.with(func(*ledger.Ledger) { stamp = t.leader.Stamp(time.Now()) })
	// Raft answers within an election timeout, if only to say that it has no quorum.
	return c.node.Apply(context.WithoutCancel(ctx), stamp.Entry(s))
}

func (t *term) awaitCommits() {
	t.commits.Lock()
	defer t.commits.Unlock()
}
