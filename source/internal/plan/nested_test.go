package plan_test

import (
	"strings"
	"testing"

	"chunkline/source/internal/plan"
	"chunkline/source/plantest"
)

func TestWaitingMarkersCostTheSameAtAnyDepth(t *testing.T) {
	inspects := func(depth int) int {
		f := newFleet(0, 1)
		for level := range depth {
			f.Write(strings.Repeat("d/", level)+plantest.MarkerName, nil)
		}
		f.renew()
		f.Start(plan.Options{Skip: plan.SkipSent, Receipts: true, Markers: true})
		f.Scan()
		f.pass(5) // the innermost is being sent, and holds all others back
		before := f.inspects
		if f.pass(5); len(f.Sending) != 1 {
			t.Fatalf("%d markers are being sent", len(f.Sending))
		}
		return f.inspects - before
	}
	if shallow, deep := inspects(2), inspects(40); deep > shallow {
		t.Errorf("files are examined %d times at 2 levels, and %d times at 40", shallow, deep)
	}
}
