package main

import (
	"reflect"
	"slices"
	"testing"
	"time"
)

func TestTheSeedFixesTheSchedule(t *testing.T) {
	lanes := (&options{brokers: 3}).lanes()
	first := plan(1, time.Minute, 66, lanes)
	if !reflect.DeepEqual(first, plan(1, time.Minute, 66, lanes)) || reflect.DeepEqual(first, plan(2, time.Minute, 66, lanes)) {
		t.Error("schedules must be equal just when their seeds are")
	}
}

func TestScheduleHasItsCountAndEveryKind(t *testing.T) {
	for _, o := range []options{{}, {faults: 1000}, {faults: 1000, brokers: 3}, {faults: 200, brokers: 3, dest: "receiver"}, {faults: 300, brokers: 3, dest: "sites"}, {faults: 300, dest: "mirror"}} {
		o.complete()
		schedule := plan(o.seed, o.duration, o.faults, o.lanes())
		if n := len(slices.Concat(schedule...)); n != o.faults {
			t.Errorf("seed %d plans %d faults, want %d", o.seed, n, o.faults)
		}
		for i, faults := range schedule {
			seen := map[kind]bool{}
			for _, f := range faults {
				seen[f.kind] = true
				if f.at >= o.duration || (f.kind == freezeWorker || f.kind == freezeReceiver || f.kind == freezeLeader) && f.length <= lease {
					t.Errorf("seed %d plans %+v", o.seed, f)
				}
			}
			// Two minutes have room for one of the broker's two kinds.
			missing := slices.DeleteFunc(slices.Clone(o.lanes()[i].kinds), func(k kind) bool { return seen[k] })
			if len(faults) == 0 || len(faults) > 1 && len(missing) > 0 {
				t.Errorf("seed %d leaves out %q", o.seed, missing)
			}
		}
	}
}
