package cluster

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
)

func TestReplacedStateReachesEveryNode(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t, 3)
	commit(t, nodes, "old")
	awaitState(t, []string{"old"}, nodes...)
	absent, rest := nodes[2], nodes[:2]
	absent.stop()
	want := []string{strings.Repeat("long", pieceSize/2), "new"}
	state := must(json.Marshal(want))(t)
	await(t, "the replacement", func() bool { return leaderOf(t, rest...).Replace(t.Context(), state) == nil })
	commit(t, rest, "after")

	absent.start(t, &words{})
	rest[0].stop()
	rest[0].start(t, &words{})
	awaitState(t, append(want, "after"), nodes...)
}

func TestInterruptedReplacementChangesNothing(t *testing.T) {
	machine, state := &words{}, []byte(`["new"]`)
	f, sum := newFSM(machine, nil), sha256.Sum256(state)
	apply := func(mark string, data []byte) error {
		return f.Apply(&raft.Log{Data: data, Extensions: []byte(mark)}).(applyResult[int]).err
	}
	check(t, errors.Join(apply(markBegin, nil), apply(markPiece, state)))
	if _, err := f.Snapshot(); !errors.Is(err, errIncoming) {
		t.Errorf("a snapshot between the pieces gives %v", err)
	}
	check(t, apply("", []byte("another leader's")))
	must(f.Snapshot())(t)
	if err := apply(markEnd, sum[:]); !errors.Is(err, ErrNotLeader) {
		t.Errorf("an end after another entry gives %v", err)
	}
	check(t, errors.Join(apply(markBegin, nil), apply(markPiece, state[1:])))
	if err := apply(markEnd, sum[:]); !errors.Is(err, ErrNotLeader) {
		t.Errorf("an end after other pieces gives %v", err)
	}
	if got, _ := machine.state(); !slices.Equal(got, []string{"another leader's"}) {
		t.Errorf("the machine holds %v", got)
	}
	if err := apply("newer", nil); err == nil || f.failure() == nil {
		t.Errorf("an unknown mark gives %v", err)
	}
}

func TestRecoveredStateIsAmendedOnceForAllNodes(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t, 3)
	want := numbered("w", 12)
	commit(t, nodes, want...)
	awaitState(t, want, nodes...)
	survivor := nodes[1]
	survivor.stop()
	wipe(t, nodes[0], nodes[2])

	machine := &words{}
	amend := func() { must(machine.Apply([]byte("amended")))(t) }
	if _, err := Recover(nodes[0].config, machine, amend); err == nil || !strings.Contains(err.Error(), "no coordinator's data directory") {
		t.Errorf("recovering a missing directory gives %v", err)
	}
	if _, err := Recover(survivor.config, &words{unreadable: "w11"}, func() {}); !errors.Is(err, errUnreadable) {
		t.Errorf("recovering an unreadable log gives %v", err)
	}
	wantOpenError(t, survivor.config, "did not finish")
	must(Recover(survivor.config, machine, amend))(t)

	for _, n := range nodes {
		n.start(t, &words{})
	}
	add(t, nodes, nodes[0])
	add(t, nodes, nodes[2])
	survivor.stop()
	survivor.start(t, &words{})
	commit(t, nodes, "after")
	awaitState(t, append(want, "amended", "after"), nodes...)
}
