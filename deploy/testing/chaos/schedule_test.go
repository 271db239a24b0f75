package main

import (
	"reflect"
	"slices"
	"testing"
	"time"
)

func TestTheSeedFixesTheSchedule(t *testing.T) {
	first := plan(1, time.Minute, 66, true)
	if !reflect.DeepEqual(first, plan(1, time.Minute, 66, true)) || reflect.DeepEqual(first, plan(2, time.Minute, 66, true)) {
		t.Error("schedules must be equal just when their seeds are")
	}
}

func TestScheduleHasItsCountAndEveryKind(t *testing.T) {
	for _, o := range []options{{}, {faults: 1000}, {faults: 1000, brokers: 3}} {
		o.complete()
		schedule := plan(o.seed, o.duration, o.faults, o.brokers > 1)
		if n := len(slices.Concat(schedule...)); n != o.faults {
			t.Errorf("seed %d plans %d faults, want %d", o.seed, n, o.faults)
		}
		for i, faults := range schedule {
			seen := map[kind]bool{}
			for _, f := range faults {
				seen[f.kind] = true
				if f.at >= o.duration || (f.kind == freezeWorker || f.kind == freezeLeader) && f.length <= lease {
					t.Errorf("seed %d plans %+v", o.seed, f)
				}
			}
			// Two minutes have room for one of the broker's two kinds.
			missing := slices.DeleteFunc(slices.Clone(lanesFor(o.brokers > 1)[i].kinds), func(k kind) bool { return seen[k] })
			if len(faults) == 0 || len(faults) > 1 && len(missing) > 0 {
				t.Errorf("seed %d leaves out %q", o.seed, missing)
			}
		}
	}
}
