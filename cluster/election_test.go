package cluster

import (
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"chunkline/deploy/testing/services"
)

func TestAnOnlyMemberLeadsWithoutWaitingForATimeout(t *testing.T) {
	n := &testNode{listen: must(services.FreeAddr())(t)}
	n.config = testConfig(t, "n1", Peer{ID: "n1", Address: n.listen})
	n.config.ElectionTimeout = time.Hour
	for _, start := range []string{"first", "second"} {
		n.start(t, &words{})
		commit(t, []*testNode{n}, start)
		n.stop()
	}
	awaitState(t, []string{"first", "second"}, n)
}

// Time is virtual here, so the bounds are exact.
func TestASilentLeaderIsMissedOnTime(t *testing.T) {
	for range 20 {
		synctest.Test(t, func(t *testing.T) {
			const timeout = time.Second
			n := &Node[int]{config: testConfig(t, "follower"), closing: make(chan struct{})}
			n.config.ElectionTimeout = timeout
			config := raft.DefaultConfig()
			config.LocalID, config.Logger = "follower", newRaftLogger(n.config)
			config.HeartbeatTimeout, config.ElectionTimeout = timeout, timeout
			_, transport := raft.NewInmemTransport("follower")
			_, leader := raft.NewInmemTransport("leader")
			leader.Connect("follower", transport)
			log := raft.NewInmemStore()
			n.raft = must(raft.NewRaft(config, newFSM(&words{}, nil), log, log, raft.NewInmemSnapshotStore(), transport))(t)
			n.background.Go(n.watchLeader)

			beat := &raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("leader"), Addr: []byte("leader")}, Term: 1}
			var err error
			for range 25 {
				time.Sleep(timeout / 10)
				err = errors.Join(err, leader.AppendEntries("follower", "follower", beat, &raft.AppendEntriesResponse{}))
			}
			time.Sleep(timeout - 1)
			_, before := n.Leader()
			time.Sleep(timeout/4 + 2)
			synctest.Wait()
			if _, after := n.Leader(); !before || after {
				t.Errorf("it has a leader: %t just before the timeout, %t a quarter after", before, after)
			}
			close(n.closing)
			n.background.Wait()
			check(t, errors.Join(err, n.raft.Shutdown().Error()))
		})
	}
}

func TestARefusedPreVoteIsAskedForAgain(t *testing.T) {
	var transports [2]*raft.NetworkTransport
	for i := range transports {
		transports[i] = must(raft.NewTCPTransportWithLogger("127.0.0.1:0", nil, 1, time.Minute, newRaftLogger(testConfig(t, ""))))(t)
		defer transports[i].Close()
	}
	candidate, voter := preVoteTransport{NetworkTransport: transports[0]}, transports[1]
	for _, answers := range [][]raft.RequestPreVoteResponse{
		{{Term: 2, Granted: true}},
		{{Term: 3}},
		{{Term: 1}, {Term: 2, Granted: true}},
		{{Term: 1}, {Term: 2}},
	} {
		go func() {
			for _, answer := range answers {
				rpc := <-voter.Consumer()
				rpc.Respond(&answer, nil)
			}
		}()
		var got raft.RequestPreVoteResponse
		check(t, candidate.RequestPreVote("voter", voter.LocalAddr(), &raft.RequestPreVoteRequest{Term: 2}, &got))
		if want := answers[len(answers)-1]; got.Term != want.Term || got.Granted != want.Granted {
			t.Fatalf("of %+v the candidate got %+v", answers, got)
		}
	}
}

func TestAVoteIsAskedForAgainAfterTheVoterHasRestarted(t *testing.T) {
	listen := func(address string) *raft.NetworkTransport {
		transport := must(raft.NewTCPTransportWithLogger(address, nil, pooledConnections, time.Minute, newRaftLogger(testConfig(t, ""))))(t)
		t.Cleanup(func() { transport.Close() })
		return transport
	}
	candidate, voter := preVoteTransport{NetworkTransport: listen("127.0.0.1:0")}, listen("127.0.0.1:0")
	front := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer front.Close()
	go func() {
		// The first connection ends as one to the earlier process would.
		for first := true; ; first = false {
			conn, err := front.Accept()
			if err != nil {
				return
			}
			if first {
				conn.Close()
			} else if back, err := net.Dial("tcp", string(voter.LocalAddr())); err == nil {
				defer conn.Close()
				defer back.Close()
				go func() { _, _ = io.Copy(back, conn) }()
				go func() { _, _ = io.Copy(conn, back) }()
				rpc := <-voter.Consumer()
				rpc.Respond(&raft.RequestVoteResponse{Granted: true}, nil)
			}
		}
	}()
	var got raft.RequestVoteResponse
	check(t, candidate.RequestVote("voter", raft.ServerAddress(front.Addr().String()), &raft.RequestVoteRequest{Term: 2}, &got))
	if !got.Granted {
		t.Error("the vote was not counted")
	}
}
