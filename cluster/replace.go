package cluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
)

// A new state goes through the log in pieces, marked by these values of raft.Log.Extensions, so that every node
// takes it at the same index or none does. Raft's own Restore changes the leader's state before a quorum has it,
// so replicas can diverge if the leader then fails.
const (
	markBegin = "replace.begin"
	markPiece = "replace.piece"
	markEnd   = "replace.end" // its data is the SHA-256 of the pieces
)

const pieceSize = 256 << 10

var errInterrupted = fmt.Errorf("%w: another leader came between the pieces of the new state", ErrNotLeader)

// Replace gives the machine of every node a new state, which must be a snapshot that the machine can read. Run
// stops its lead function beforehand, and calls it anew afterwards.
func (n *Node[R]) Replace(ctx context.Context, state []byte) error {
	done := make(chan error, 1)
	select {
	case n.betweenTerms <- func(running context.Context) { done <- n.replace(running, state) }:
		return <-done
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (n *Node[R]) replace(ctx context.Context, state []byte) error {
	apply := func(mark string, data []byte) error {
		_, err := n.apply(ctx, raft.Log{Data: data, Extensions: []byte(mark)})
		return err
	}
	if err := apply(markBegin, nil); err != nil {
		return err
	}
	for piece := range slices.Chunk(state, pieceSize) {
		// Raft's cache of entries would otherwise keep the whole state alive.
		if err := apply(markPiece, bytes.Clone(piece)); err != nil {
			return err
		}
	}
	sum := sha256.Sum256(state)
	return apply(markEnd, sum[:])
}

// applyMarked gathers a new state, and at its end gives it to the machine.
func (f *fsm[R]) applyMarked(entry *raft.Log) error {
	switch mark := string(entry.Extensions); {
	case mark == markBegin:
		f.incoming = new(bytes.Buffer)
	case mark != markPiece && mark != markEnd:
		f.fail(fmt.Errorf("apply Raft entry %d: this release does not know %q: upgrade this node", entry.Index, mark))
	case f.incoming == nil:
		return errInterrupted
	case mark == markPiece:
		f.incoming.Write(entry.Data)
	default:
		state := f.incoming
		f.incoming = nil
		if sum := sha256.Sum256(state.Bytes()); !bytes.Equal(sum[:], entry.Data) {
			return errInterrupted
		}
		if err := f.machine.Restore(state); err != nil {
			f.fail(fmt.Errorf("take the new state at Raft entry %d: %w", entry.Index, err))
		}
	}
	return f.failure()
}

// errIncoming keeps a snapshot from dropping pieces that a restart would need.
var errIncoming = errors.New("a new state is arriving")
