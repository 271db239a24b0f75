package ledger_test

import (
	"fmt"
	"testing"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
)

// holdMarkers returns a ledger in which half of n markers wait for a file, and half for an offset.
func holdMarkers(t *testing.T, n int) *driver {
	d := newDriver(t)
	d.apply("", &wire.Op{Kind: &wire.Op_Upgrade{Upgrade: &wire.Upgrade{Version: wire.Version}}})
	d.apply("w", &wire.Op{Kind: &wire.Op_Join{Join: &wire.Pipeline{Topics: []string{"t"}}}})
	for i := range n {
		d.apply("w", &wire.Op{Kind: &wire.Op_Report{Report: report(fmt.Sprint("run", i, "/data/1"), "ab", 0, 0, "")}})
		marker := report(fmt.Sprint("run", i, "/_DONE/1+"), "m", 0, 0, "m")
		marker.File.End.Marker = &wire.Marker{Topic: "t", Offsets: []int64{int64(i%2) << 40}}
		d.apply("w", &wire.Op{Kind: &wire.Op_Segment{Segment: &wire.Segment{Name: fmt.Sprint("s1.e.0.w.", i), Reports: []*wire.Report{marker}}}})
	}
	if held := d.ledger.Status().HeldMarkers; len(held) != min(n, 50) {
		t.Fatalf("of %d markers, these are held: %v", n, held)
	}
	return d
}

// Checking a marker allocates, so allocations count the checks on any machine.
func TestMarkersThatWaitCostNothing(t *testing.T) {
	cost := func(markers int) float64 {
		d, offset := holdMarkers(t, markers), int64(0)
		return testing.AllocsPerRun(100, func() {
			offset += 3
			d.now = d.now.Add(100 * time.Millisecond)
			d.publish(fmt.Sprint("other", offset, "/1"), offset)
			read := &wire.Committed_Offset{Partition: &wire.Partition{Topic: "t"}, Offset: offset}
			d.apply("w", &wire.Op{Kind: &wire.Op_Committed{Committed: &wire.Committed{Offsets: []*wire.Committed_Offset{read}}}})
			if due := d.leader.Tick(d.ledger, d.now.Add(time.Second)); due != nil {
				t.Fatalf("with %d markers held, the leader commits %v", markers, due)
			}
		})
	}
	if few, many := cost(2), cost(400); many > few+20 {
		t.Errorf("another file takes %v allocations beside 2 markers, and %v beside 400", few, many)
	}
}

// backlogOf returns a ledger that has heard of n whole versions of a path, behind one that is only announced.
func backlogOf(t *testing.T, n int) *actor {
	a := newActor(t)
	a.play("file a/z ab", "w announce a/z")
	for i := range n {
		a.play(fmt.Sprintf("file a/%05d x", i), fmt.Sprintf("w whole a/%05d 0 x", i))
	}
	return a
}

func TestALongBacklogOfVersionsIsShelvedAndStillEnds(t *testing.T) {
	const versions = 900
	a := backlogOf(t, versions)
	if walked := a.ledger.Unshelved("a"); walked > 20 {
		t.Errorf("each edit goes through %d generations", walked)
	}
	// The newest is cancelled, and those that were not shelved turn out to contradict themselves.
	a.play("w op give_up {key ${a/z} cancelled: true}")
	for i := versions - 20; i < versions; i++ {
		a.play(fmt.Sprintf("w op give_up {key ${a/%05d}}", i))
	}
	a.play("w claim restore", "w segment a/00879 0 x", "w finish done {}", "w claim", "w write")
	if file, _ := a.ledger.File("a"); file.Published == nil || file.Published.ID != "00879" {
		t.Fatalf("the newest version that is whole was not published: %+v", file.Published)
	}
	if totals := a.ledger.Status().Totals; totals.Superseded != versions-21 || totals.Failed != 21 {
		t.Errorf("the others ended as %+v", totals)
	}
}

func TestTooManyUnfinishedCostTheOldestOnAShelf(t *testing.T) {
	a := backlogOf(t, 1100)
	file, _ := a.ledger.File("a")
	if totals := a.ledger.Status().Totals; file.State != api.Receiving || file.History[0].State != api.Receiving || totals.Failed != 101 {
		t.Errorf("the newest two are %s and %s, and others ended as %+v", file.State, file.History[0].State, totals)
	}
}

func TestAReplayReachesAWholeGenerationBehindManyThatWereCancelled(t *testing.T) {
	a := newActor(t)
	a.play("file a/00 x", "w segment a/00 0 x")
	for range 3 {
		a.play("pass 2s", "w claim", `w finish task_error {reason: "no" refused: true}`)
	}
	for i := range 20 {
		a.play(fmt.Sprintf("w op give_up {key ${a/%02d} cancelled: true}", i+1))
	}
	if totals := a.ledger.Status().Totals; totals.Failed != 21 {
		t.Fatalf("not every version has failed: %+v", totals)
	}
	a.play(`leader op replay {path: "a"}`)
	file, _ := a.ledger.File("a")
	if oldest := file.History[len(file.History)-1]; oldest.ID != "00" || oldest.State != api.Receiving {
		t.Errorf("the only whole version was not reopened: %+v", oldest)
	}
}
