package cluster

import "testing"

func TestALargeStateWaitsLongerForItsSnapshot(t *testing.T) {
	for _, c := range []struct {
		entries      uint64
		log, earlier int64
		want         bool
	}{
		{entries: 7, log: 1000},
		{entries: 8, log: 1000, want: true},
		{entries: 8, log: 1000, earlier: 4000, want: true},
		{entries: 800, log: 1000, earlier: 4001},
	} {
		if got := (Config{SnapshotEntries: 8}).snapshotDue(c.entries, c.log, c.earlier); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
