package ledger_test

import (
	"fmt"
	"testing"
	"time"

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
