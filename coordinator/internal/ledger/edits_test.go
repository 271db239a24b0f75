package ledger_test

import (
	"testing"

	"chunkline/coordinator/api/wire"
)

// aheadOfTheClock is a generation whose date the coordinator's clock does not reach in these tests.
const aheadOfTheClock = "/1++++++++++++++++++++++++++++++++++++++++"

func editsDriver(t *testing.T) *driver {
	t.Helper()
	d := newDriver(t)
	d.apply("", &wire.Op{Kind: &wire.Op_Upgrade{Upgrade: &wire.Upgrade{Version: wire.Version}}})
	return d
}

func (d *driver) lookAtLog(end int64) {
	d.apply("w", &wire.Op{Kind: &wire.Op_Position{Position: &wire.Position{Partition: &wire.Partition{Topic: "t"}, LogEnd: end}}})
}

func (d *driver) wantEditsSpared(name string, offset int64, want bool) {
	d.Helper()
	d.request++
	tasks := d.apply("w", &wire.Op{Kind: &wire.Op_Whole{Whole: &wire.Whole{Report: report(name, "abc", 0, offset, "abc"), Request: d.request}}}).Tasks
	if len(tasks) != 1 || tasks[0].Merge.SpareEdits != want {
		d.Errorf("%s at offset %d gets %v, want a merge that spares edits: %t", name, offset, tasks, want)
	}
}

func TestRecordsFromBeforeTheEpochSpareEditsWhateverTheirDate(t *testing.T) {
	d := editsDriver(t)
	d.lookAtLog(3)
	d.lookAtLog(6) // after a rebalance
	d.wantEditsSpared("a"+aheadOfTheClock, 0, true)
	d.wantEditsSpared("b"+aheadOfTheClock, 3, false)

	d.ledger.NewEpoch("restored", d.now)
	d.pass(2*lease, false)
	d.lookAtLog(9)
	d.lookAtLog(12)
	d.wantEditsSpared("c"+aheadOfTheClock, 6, true)
	d.wantEditsSpared("d"+aheadOfTheClock, 9, false)
}

func TestAForgottenGenerationSparesEditsWhateverItsDate(t *testing.T) {
	d, settings := editsDriver(t), defaults()
	settings.MaxPaths = 1
	d.apply("", configure(settings))
	d.publish("a"+aheadOfTheClock, 0)
	d.pass(lease/10, false)
	d.publish("b/1", 3)
	d.wantEditsSpared("a"+aheadOfTheClock, 0, true)
	d.wantEditsSpared("c"+aheadOfTheClock+"+", 6, false)
}
