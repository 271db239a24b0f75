package cluster

import (
	"context"
	"sync"
)

// Run forms the cluster, or waits to be added, if the node is empty. It then
// calls lead for each term in which this node leads, once the machine has
// applied all earlier terms, and ends lead's context with the term. It returns
// when ctx ends, or with the machine's error if that cannot follow the log.
func (n *Node[R]) Run(ctx context.Context, lead func(context.Context)) error {
	ctx, stop := context.WithCancel(ctx)
	var checking sync.WaitGroup
	defer checking.Wait()
	defer stop()
	context.AfterFunc(ctx, n.stopWaiting) // lead may not return before its entries are answered
	checking.Go(func() { n.checkAddress(ctx) })
	if err := n.awaitCluster(ctx); err != nil {
		return err
	}
	if members := n.Members(); len(members) == 1 && members[0].ID == n.config.ID {
		n.triggerHeartbeatCheck() // there is no leader to wait for
	}
	leading, endTerm := false, func() {}
	defer func() { endTerm() }()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-n.fsm.failed.Done():
			return n.fsm.failure()
		case f := <-n.betweenTerms:
			endTerm()
			f(ctx)
		case leading = <-n.raft.LeaderCh():
			// LeaderCh drops signals, so a true may follow a true. Each one is a new term.
			endTerm()
			n.mu.Lock()
			clear(n.unreachable)
			n.mu.Unlock()
		}
		if leading {
			endTerm = n.beginTerm(ctx, lead)
		}
	}
}

func (n *Node[R]) beginTerm(ctx context.Context, lead func(context.Context)) (end func()) {
	term, cancel := context.WithCancel(ctx)
	var leader sync.WaitGroup
	leader.Go(func() {
		// Raft refuses the barrier during a leadership transfer. If the transfer fails, this node still leads.
		for n.barrier(term) != nil {
			if !sleep(n.config.ElectionTimeout/10, term.Done()) {
				return
			}
		}
		n.caughtUp.Store(true)
		lead(term)
	})
	return func() {
		cancel()
		leader.Wait()
	}
}
