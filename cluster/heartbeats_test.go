package cluster

import (
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"chunkline/deploy/testing/services"
)

func TestAStoppingNodeStoresTheTermOfAHeartbeatThatItHasBegunToHandle(t *testing.T) {
	const term = 100
	n := &testNode{listen: must(services.FreeAddr())(t)}
	n.config = testConfig(t, "n1", Peer{ID: "n1", Address: n.listen})
	n.config.ElectionTimeout = time.Hour
	n.start(t, &words{})
	leaderOf(t, n)

	// Raft tells its observers that it follows just before it stores the term, on the heartbeat's goroutine.
	held, resume := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(held)
		<-resume
	})
	n.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if o.Data == raft.Follower {
			hold()
		}
		return false
	}))
	var calls sync.WaitGroup
	calls.Go(func() {
		beat := &raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("n2"), Addr: []byte("n2")}, Term: term}
		_ = n.transport.AppendEntries("n1", raft.ServerAddress(n.listen), beat, &raft.AppendEntriesResponse{}) // the node hangs up
	})
	<-held

	stopped := make(chan struct{})
	calls.Go(func() {
		n.stop()
		close(stopped)
	})
	await(t, "the node to wait for the heartbeat", func() bool {
		select {
		case <-stopped:
			t.Fatal("the store was closed while a heartbeat was about to write to it")
		default:
		}
		free := n.heartbeats.TryRLock()
		if free {
			n.heartbeats.RUnlock()
		}
		return !free
	})
	close(resume)
	calls.Wait()

	stored := must(openStore(n.config.Dir, "n1", hclog.NewNullLogger()))(t)
	defer func() { check(t, stored.close()) }()
	if got := must(stored.bolt.GetUint64([]byte("CurrentTerm")))(t); got != term {
		t.Errorf("the stored term is %d, want %d", got, term)
	}
}
