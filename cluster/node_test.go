package cluster

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"chunkline/deploy/testing/faults"
)

func TestEntriesReachEveryNode(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t, 3)
	commit(t, nodes, "a", "b", "c")
	awaitState(t, []string{"a", "b", "c"}, nodes...)
	for _, n := range nodes {
		await(t, "a node to catch up and know the leader", func() bool {
			leader, known := n.Leader()
			return n.CaughtUp() && known && leader.ID == leaderOf(t, nodes...).config.ID
		})
	}

	follower := without(nodes, leaderOf(t, nodes...))[0]
	follower.stop()
	rest := without(nodes, follower)
	commit(t, rest, "d")
	await(t, "the leader to miss just the stopped node", func() bool {
		members := leaderOf(t, rest...).Members()
		return len(members) == 3 && !slices.ContainsFunc(members, func(m Member) bool { return m.Unreachable != (m.ID == follower.config.ID) })
	})
	follower.start(t, &words{})
	awaitState(t, []string{"a", "b", "c", "d"}, nodes...)
	await(t, "the leader to miss nobody", func() bool {
		return !slices.ContainsFunc(leaderOf(t, nodes...).Members(), func(m Member) bool { return m.Unreachable })
	})
}

// Raft advances the commit index before it applies the entries, which must not make a busy node fail its probes.
func TestABusyNodeStaysCaughtUp(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t, 1)
	n := leaderOf(t, nodes...)
	committed := make(chan error, 1)
	go func() {
		var err error
		for _, word := range numbered("w", 200) {
			if _, err = n.Apply(t.Context(), []byte(word)); err != nil {
				break
			}
		}
		committed <- err
	}()
	behind := 0
	for ; len(committed) == 0; runtime.Gosched() {
		if !n.CaughtUp() {
			behind++
		}
	}
	check(t, <-committed)
	if behind > 0 {
		t.Errorf("the leader said %d times that it had not caught up", behind)
	}
}

func TestRestartFromSnapshotAndLog(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t, 1)
	n, want := nodes[0], numbered("w", 20)
	commit(t, nodes, want...)
	awaitCompaction(t, n, 1)
	n.stop()
	n.config.SnapshotEntries = 1000
	n.start(t, &words{})
	commit(t, nodes, "in the log")
	n.stop()

	n.start(t, &words{})
	leaderOf(t, n)
	// No waiting: a term begins only when all earlier ones have been applied.
	if got, restored := n.machine.state(); !slices.Equal(got, append(want, "in the log")) || restored == 0 || restored > len(want) {
		t.Errorf("the node holds %v, of which %d from a snapshot", got, restored)
	}
}

func TestLeaderWithUncommittedEntriesReturnsAfterASnapshot(t *testing.T) {
	t.Parallel()
	for name, stranded := range map[string]int{"its log ends below the snapshot": 3, "its log reaches past the snapshot": 100} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			returnAfterSnapshot(t, stranded)
		})
	}
}

func returnAfterSnapshot(t *testing.T, stranded int) {
	nodes, network := startCluster(t, 3)
	commit(t, nodes, "first")
	old := strandEntries(t, nodes, network, stranded)
	if err := old.Verify(t.Context()); !errors.Is(err, ErrNotLeader) {
		t.Errorf("a leader that is cut off verifies with %v", err)
	}
	await(t, "its term to end", func() bool { return !old.leading.Load() })

	rest, want := without(nodes, old), append([]string{"first"}, numbered("later", 20)...)
	commit(t, rest, want[1:]...)
	compacted := old.raft.CommitIndex() + 5
	for _, n := range rest {
		awaitCompaction(t, n, compacted)
	}
	network.Heal(old.config.ID)
	await(t, "the old leader to take a snapshot", func() bool {
		_, restored := old.machine.state()
		return restored > 1
	})
	// Were it to lead again, it would pass such entries on as committed.
	for index := range compacted {
		var entry raft.Log
		if old.store.log.GetLog(index, &entry) == nil && strings.HasPrefix(string(entry.Data), "lost") {
			t.Errorf("below its snapshot the log still holds %s", entry.Data)
		}
	}

	// Raft resumes from the log only with a snapshot that is past the stranded entries.
	more := numbered("more", stranded/2)
	commit(t, rest, more...)
	want = append(want, more...)
	awaitState(t, want, nodes...)
	old.stop()
	old.start(t, &words{})
	commit(t, nodes, "after a restart")
	awaitState(t, append(want, "after a restart"), nodes...)
}

// strandEntries cuts off the leader, and leaves it with entries that no other node has.
func strandEntries(t *testing.T, nodes []*testNode, network *faults.Peers, count int) (old *testNode) {
	await(t, "a leader to take entries while it is cut off", func() bool {
		old = leaderOf(t, nodes...)
		network.Isolate(old.config.ID)
		before := old.raft.LastIndex()
		var applying sync.WaitGroup
		for _, word := range numbered("lost", count) {
			applying.Go(func() {
				if _, err := old.Apply(t.Context(), []byte(word)); !errors.Is(err, ErrNotLeader) {
					t.Errorf("without a quorum, Apply gives %v", err)
				}
			})
		}
		applying.Wait()
		if old.raft.LastIndex() == before {
			network.Heal(old.config.ID)
		}
		return old.raft.LastIndex() > before
	})
	return old
}

func TestUnreadableEntryStopsTheNode(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t, 1)
	n := nodes[0]
	commit(t, nodes, "a", "newer", "b")
	n.stop()

	n.start(t, &words{unreadable: "newer"})
	if err := <-n.ended; !errors.Is(err, errUnreadable) {
		t.Fatalf("Run ends with %v", err)
	}
	if _, err := n.Apply(t.Context(), []byte("c")); !errors.Is(err, errUnreadable) {
		t.Errorf("a later entry gives %v", err)
	}
	if err := n.raft.Snapshot().Error(); err == nil {
		t.Error("the stopped machine was snapshotted")
	}
	awaitState(t, []string{"a"}, n)
	n.stop()

	n.start(t, &words{})
	awaitState(t, []string{"a", "newer", "b", "c"}, n)
	check(t, n.raft.Snapshot().Error())
	n.stop()
	if _, err := Open(n.config, &words{unreadable: "newer"}); !errors.Is(err, errUnreadable) {
		t.Errorf("with an unreadable snapshot, Open gives %v", err)
	}
}

func TestHandOver(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t, 3)
	commit(t, nodes, "a")
	var old *testNode
	// Raft gives a hand-over one election timeout, which a busy machine can miss.
	await(t, "a hand-over", func() bool {
		old = leaderOf(t, nodes...)
		return old.HandOver(t.Context()) == nil
	})
	leaderOf(t, without(nodes, old)...)
	commit(t, nodes, "b")
	awaitState(t, []string{"a", "b"}, nodes...)
}

func TestLoneNodeHasNobodyToHandOverTo(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t, 1)
	leader := leaderOf(t, nodes...)
	check(t, leader.HandOver(t.Context()))
	check(t, leader.Verify(t.Context()))
}

// Raft leaves some requests that race its shutdown unanswered for ever.
func TestCallsAfterCloseAreAnswered(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t, 1)
	leader := leaderOf(t, nodes...)
	leader.stop()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	for range 20 {
		_, err := leader.Apply(ctx, []byte("late"))
		if verifyErr := leader.Verify(ctx); !errors.Is(err, ErrNotLeader) || !errors.Is(verifyErr, ErrNotLeader) {
			t.Fatalf("after Close, Apply gives %v and Verify %v", err, verifyErr)
		}
	}
}
