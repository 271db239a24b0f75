package coordinator

import (
	"context"
	"sync"
	"time"

	"chunkline/cluster"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/leader"
	"chunkline/coordinator/internal/ledger"
)

const tickInterval = 100 * time.Millisecond

// term is the state of one period in which this node is the leader.
type term struct {
	// The replica's lock guards leader, findings and upgradeWarning.
	leader *leader.Leader
	// findings are how the members were when they were last asked.
	findings []cluster.Finding
	// upgradeWarning says which members keep the ledger at an older format.
	upgradeWarning string
	done           <-chan struct{}
	// commits is read-locked while an entry is being committed. No commit may outlive
	// the term: it would carry the term's clock into a ledger restored after it.
	commits sync.RWMutex
	// storing keeps an older list of workers from being committed after a newer one.
	storing sync.Mutex
}

// lead runs for as long as this node is the leader. It configures the ledger, and then
// commits whatever falls due with time, such as the expiry of leases.
func (c *coordinator) lead(ctx context.Context) {
	t := &term{done: ctx.Done()}
	defer t.awaitCommits()
	c.replica.with(func(l *ledger.Ledger) { t.leader = leader.New(l, time.Now()) })
	ticks := time.Tick(tickInterval)

	configure := &wire.Configure{Settings: c.Settings.wire(), Seed: cluster.RandomID()}
	for {
		if _, err := c.commit(ctx, t, &wire.Submission{Ops: []*wire.Op{{Kind: &wire.Op_Configure{Configure: configure}}}}); err == nil {
			break
		}
		if !await(ctx, ticks) {
			return
		}
	}
	// A new ledger, or a receiver's, is upgraded before a worker joins. Any other serves at
	// once, because a member that is down takes seconds to time out.
	var unused bool
	c.replica.with(func(l *ledger.Ledger) { unused = l.Status().Pipeline == nil })
	if unused || c.Node.Alone {
		c.upgrade(ctx, t)
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { c.inspectMembers(ctx, t) })
	helpers.Go(func() {
		for !c.upgrade(ctx, t) && await(ctx, time.After(c.Node.ElectionTimeout)) {
		}
	})

	c.replica.with(func(*ledger.Ledger) { c.replica.term = t })
	c.Log.Info("leading")
	defer c.Log.Info("no longer leading")
	defer c.replica.with(func(*ledger.Ledger) { c.replica.term = nil })
	defer func() { c.memory.remember(c.leaderStatus(t)) }()

	for await(ctx, ticks) {
		_ = c.storeAttendance(ctx, t) // after a failure the next tick tries again
		var due *wire.Submission
		c.replica.with(func(l *ledger.Ledger) { due = t.leader.Tick(l, time.Now()) })
		if due == nil {
			continue
		}
		// After a failure the next tick finds the same things due.
		if _, err := c.commit(ctx, t, due); err == nil && len(due.Ops) > 0 {
			c.Log.Warn("leases expired; their tasks go to other workers", "count", len(due.Ops))
		}
	}
}

// storeAttendance commits the list of workers, if it has changed. A receiver has no other leader to tell.
func (c *coordinator) storeAttendance(ctx context.Context, t *term) error {
	t.storing.Lock()
	defer t.storing.Unlock()
	var changed *wire.Submission
	c.replica.with(func(l *ledger.Ledger) { changed = t.leader.Attendance(l, time.Now()) })
	if changed == nil || c.standalone != nil {
		return nil
	}
	_, err := c.commit(ctx, t, changed)
	return err
}

func (c *coordinator) commit(ctx context.Context, t *term, s *wire.Submission) (*wire.Reply, error) {
	t.commits.RLock()
	defer t.commits.RUnlock()
	select {
	case <-t.done:
		return nil, cluster.ErrNotLeader
	default:
	}
	// A member that cannot read an entry stops.
	if s.Version > c.replica.format() && (len(s.Ops) == 0 || s.Ops[0].GetUpgrade() == nil) {
		return nil, errNotUpgraded
	}
	var commandTime ledger.Stamp
	c.replica.with(func(l *ledger.Ledger) { commandTime = t.leader.Stamp(l, time.Now()) })
	// Raft answers within an election timeout, if only to say that it has no quorum.
	result, err := c.node.Apply(context.WithoutCancel(ctx), commandTime.Entry(s))
	if err != nil {
		return nil, err
	}
	// Observing here, and not as entries are applied, leaves out other replicas and any replay of the log.
	for _, took := range result.deliveries {
		c.deliveries.Observe(took.Seconds())
	}
	return result.reply, nil
}

func (t *term) awaitCommits() {
	t.commits.Lock()
	defer t.commits.Unlock()
}

// await waits for a timer, and returns false if ctx ends first.
func await(ctx context.Context, timer <-chan time.Time) bool {
	select {
	case <-ctx.Done():
		return false
	case <-timer:
		return true
	}
}
