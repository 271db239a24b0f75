// Package cluster replicates any state machine with hashicorp/raft, and knows nothing of files. It adds what that
// library leaves to its user: a data directory, a transport that shares an HTTP port, bootstrapping, safe
// membership changes and recovery from a lost majority. Read node.go first, then run.go and bootstrap.go.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// ErrNotLeader means that the node does not lead, or has stopped leading. An
// entry that it had taken may still be committed.
var ErrNotLeader = errors.New("this node is not the leader")

// Machine is a deterministic state machine whose entries give results of type R.
// Its methods are called one at a time.
type Machine[R comparable] interface {
	// Apply fails only for an entry that it cannot read, which stops the node.
	Apply(entry []byte) (R, error)
	// Snapshot returns a function that writes the present state. It is called
	// later, while entries are being applied.
	Snapshot() func(io.Writer) error
	Restore(io.Reader) error
}

// Config describes a node.
type Config struct {
	ID    string
	Dir   string
	Peers []Peer // the cluster to form on a first start, this node included
	// ElectionTimeout is how long a silent leader is waited for.
	ElectionTimeout time.Duration
	// SnapshotEntries is the minimum number of entries between snapshots. As many are kept behind a snapshot for
	// followers to catch up from.
	SnapshotEntries uint64
	// Dial connects to another node; nil is plain TCP.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Token, if set, is sent to other nodes as a bearer token. Whoever serves Handler checks it.
	Token string
	Log   *slog.Logger
	// Version is the newest version of the machine's entries and snapshots that
	// this node can apply. It is only reported to other nodes.
	Version uint32
	// MinVersion returns the Version that a node needs now to be added.
	MinVersion func() uint32
	// Alone says that the node will never have a peer. Its entries then wait out a full disk, and
	// it elects itself without a warning.
	Alone bool
}

func (c Config) self() (Peer, error) {
	i := slices.IndexFunc(c.Peers, func(p Peer) bool { return p.ID == c.ID })
	if i < 0 {
		return Peer{}, fmt.Errorf("the peers do not include this node, %q", c.ID)
	}
	return c.Peers[i], nil
}

// Node is a member of a Raft cluster.
type Node[R comparable] struct {
	config    Config
	raft      *raft.Raft
	store     *store
	streams   *streamLayer
	transport *raft.NetworkTransport
	fsm       *fsm[R]
	fullDisk  waitingStore
	// stopWaiting ends any wait for space, now and later.
	stopWaiting func()
	// heartbeats is held for reading while Raft handles a heartbeat.
	heartbeats sync.RWMutex

	identity   atomic.Pointer[identity]
	waitReason atomic.Pointer[string] // why an empty node has not joined a cluster yet
	caughtUp   atomic.Bool
	joinMu     sync.Mutex
	// changing is a lock that allows one membership change at a time.
	changing chan struct{}
	// addressProblem is set while the node's own address does not reach it.
	addressProblem atomic.Pointer[string]
	called         atomic.Bool // another node has got through to this one
	// betweenTerms carries functions that Run calls while the caller's lead function is stopped.
	betweenTerms chan func(context.Context)

	background  sync.WaitGroup
	closing     chan struct{}
	mu          sync.Mutex
	unreachable map[raft.ServerID]bool // as seen while leading
	lastSeen    map[string]time.Time
	closed      bool
	requests    sync.WaitGroup // that Raft has yet to answer
}

// Open starts a node. It takes part once Handler is served on its address
// and Run is called.
func Open[R comparable](c Config, machine Machine[R]) (_ *Node[R], err error) {
	self, err := c.self()
	if err != nil {
		return nil, err
	}
	logger := newRaftLogger(c)
	n := &Node[R]{
		config: c, unreachable: map[raft.ServerID]bool{}, lastSeen: map[string]time.Time{},
		changing: make(chan struct{}, 1), betweenTerms: make(chan func(context.Context)), closing: make(chan struct{}),
	}
	n.identity.Store(&identity{})
	n.waitReason.Store(new("this node is looking for its peers"))
	n.streams = newStreamLayer(self, c, n.ClusterID)
	if n.store, err = openStore(c.Dir, c.ID, logger); err != nil {
		return nil, err
	}
	n.fsm = newFSM(machine, n.store.dropSuperseded)
	n.transport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: n.streams, MaxPool: pooledConnections, Timeout: transportTimeout, Logger: logger,
	})
	defer func() {
		if err != nil {
			err = errors.Join(err, n.transport.Close(), n.store.close())
		}
	}()

	config := raft.DefaultConfig()
	config.LocalID, config.Logger = raft.ServerID(c.ID), logger
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = c.ElectionTimeout, c.ElectionTimeout, c.ElectionTimeout
	config.SnapshotThreshold, config.TrailingLogs = math.MaxUint64, c.SnapshotEntries // takeSnapshots decides
	// CommitTimeout only sets how soon an idle follower hears of a commit. It is long because each expiry wakes
	// all nodes.
	config.CommitTimeout = c.ElectionTimeout / 4
	config.BatchApplyCh, config.ShutdownOnRemove = true, false
	stored, err := n.store.identity()
	if err != nil {
		return nil, err
	} else if stored.Recovering {
		return nil, fmt.Errorf("the recovery of %s did not finish: run chunkline cluster recover again", c.Dir)
	}
	stopping := make(chan struct{})
	n.stopWaiting = sync.OnceFunc(func() { close(stopping) })
	n.fullDisk = waitingStore{LogStore: n.store.log, StableStore: n.store.bolt, alone: c.Alone, log: c.Log, stopping: stopping}
	transport := gatedTransport{preVoteTransport{n.transport, c.ElectionTimeout / 2, n.closing}, &n.heartbeats}
	if n.raft, err = raft.NewRaft(config, n.fsm, &n.fullDisk, &n.fullDisk, n.store.snapshots, transport); err != nil {
		return nil, errors.Join(fmt.Errorf("start Raft: %w", err), n.fsm.failure())
	}
	if err := n.bootstrap(stored); err != nil {
		return nil, errors.Join(err, n.shutDownRaft())
	}
	observations := make(chan raft.Observation, 64)
	n.raft.RegisterObserver(raft.NewObserver(observations, false, nil))
	n.background.Go(func() { n.observe(observations) })
	n.background.Go(n.watchLeader)
	n.background.Go(n.takeSnapshots)
	n.background.Go(n.watchSpace)
	return n, nil
}

// Close stops the node.
func (n *Node[R]) Close() error {
	n.mu.Lock()
	n.closed = true
	close(n.closing)
	n.mu.Unlock()
	n.stopWaiting()
	n.streams.closeAll()
	// Raft never answers a request that is queued when it shuts down. Without
	// its connections it answers all within an election timeout.
	n.requests.Wait()
	err := n.shutDownRaft()
	n.background.Wait()
	return errors.Join(err, n.store.close())
}

// Apply commits an entry and returns its result.
func (n *Node[R]) Apply(ctx context.Context, entry []byte) (R, error) {
	return n.apply(ctx, raft.Log{Data: entry})
}

func (n *Node[R]) apply(ctx context.Context, entry raft.Log) (result R, err error) {
	var future raft.ApplyFuture
	if err := n.await(ctx, func() raft.Future {
		future = n.raft.ApplyLog(entry, 0)
		return future
	}); err != nil {
		return result, err
	}
	applied := future.Response().(applyResult[R])
	return applied.result, applied.err
}

// Verify checks with a quorum that the node still leads.
func (n *Node[R]) Verify(ctx context.Context) error { return n.await(ctx, n.raft.VerifyLeader) }

func (n *Node[R]) barrier(ctx context.Context) error {
	return n.await(ctx, func() raft.Future { return n.raft.Barrier(0) })
}

// CaughtUp reports whether the node has, since it started, applied all that it knew to be committed. It then stays
// true, because Raft commits an entry before it applies it, so a busy node is often behind for a moment.
func (n *Node[R]) CaughtUp() bool {
	if committed := n.raft.CommitIndex(); committed > 0 && n.raft.AppliedIndex() >= committed {
		n.caughtUp.Store(true)
	}
	return n.caughtUp.Load()
}

// await submits a request to Raft and waits for its future until ctx ends. Any failure wraps ErrNotLeader.
func (n *Node[R]) await(ctx context.Context, request func() raft.Future) error {
	done := make(chan error, 1)
	n.mu.Lock()
	switch {
	case n.closed:
		done <- raft.ErrRaftShutdown
	case n.fullDisk.waiting.Load(): // requests would pile up
		done <- errDiskFull
	default:
		n.requests.Go(func() { done <- request().Error() })
	}
	n.mu.Unlock()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-done:
		if err != nil {
			return fmt.Errorf("%w: %w", ErrNotLeader, err)
		}
		return nil
	}
}

// sleep waits for d, and returns false if stop is closed first.
func sleep(d time.Duration, stop <-chan struct{}) bool {
	select {
	case <-time.After(d):
		return true
	case <-stop:
		return false
	}
}
