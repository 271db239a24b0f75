package cluster

import (
	"math/rand/v2"
)

const (
	// snapshotShare bounds the bytes of snapshot that are written for each byte of
	// log. With snapshots at fixed intervals an entry would cost more and more as
	// the state grows.
	snapshotShare = 4
	// entryOverhead is what an entry takes in the log besides its data.
	entryOverhead = 256
)

// takeSnapshots compacts the log whenever it has grown enough to be worth a snapshot.
func (n *Node[R]) takeSnapshots() {
	var covered int64 // the value of fsm.applied at the last snapshot
	for {
		// The jitter keeps the nodes from writing their snapshots at the same time.
		interval := 2 * n.config.ElectionTimeout
		if !sleep(interval+rand.N(interval), n.closing) {
			return
		}
		var index uint64
		var size int64
		if snapshots, err := n.store.snapshots.List(); err == nil && len(snapshots) > 0 {
			index, size = snapshots[0].Index, snapshots[0].Size
		}
		applied, last := n.fsm.applied.Load(), n.raft.LastIndex()
		if n.config.snapshotDue(last-min(index, last), applied-covered, size) && n.raft.Snapshot().Error() == nil { // Raft logs a failure
			covered = applied
		}
	}
}

// snapshotDue is given the entries and bytes of log since the last snapshot, and that one's size.
func (c Config) snapshotDue(entries uint64, log, snapshot int64) bool {
	return entries >= c.SnapshotEntries && log*snapshotShare >= snapshot
}
