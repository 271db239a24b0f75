package cluster

import (
	"context"
	"fmt"

	"github.com/hashicorp/raft"
)

// Preview gives another machine the node's snapshot and all of its log. Raft applies no entry after a restart until a
// leader says which are committed, so without a majority this is the only way to see what the node has. The last few
// entries may never be committed, so the result is for showing and nothing else.
func (n *Node[R]) Preview(ctx context.Context, machine Machine[R]) error {
	f, next := newFSM(machine, func() error { return nil }), uint64(1)
	snapshots, err := n.store.snapshots.List()
	if err != nil {
		return err
	}
	if len(snapshots) > 0 {
		meta, content, err := n.store.snapshots.Open(snapshots[0].ID)
		if err != nil {
			return err
		}
		defer content.Close()
		if err := f.Restore(content); err != nil {
			return err
		}
		next = meta.Index + 1
	}
	for last := n.raft.LastIndex(); next <= last && f.failure() == nil; next++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		var entry raft.Log
		if err := n.store.log.GetLog(next, &entry); err != nil {
			return fmt.Errorf("read Raft entry %d: %w", next, err)
		}
		if entry.Type == raft.LogCommand {
			f.Apply(&entry)
		}
	}
	return f.failure()
}
