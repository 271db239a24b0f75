package leader

import (
	"slices"
	"testing"
	"time"
)

func TestMaintenanceTasksComeInABurstAndThenAtTheirRate(t *testing.T) {
	var limiter limiter
	now := time.Now()
	for range 2 { // the second time after a rest
		began := now
		var turns []int64
		for len(turns) < 11 {
			wait := limiter.take(now, false)
			if now = now.Add(wait); wait == 0 {
				turns = append(turns, now.Sub(began).Milliseconds())
			}
		}
		if want := []int64{0, 20, 40, 60, 80, 100, 120, 140, 250, 500, 750}; !slices.Equal(turns, want) {
			t.Errorf("turns came at %v ms, want %v", turns, want)
		}
		now = now.Add(time.Minute)
	}
}

func TestLastEventsWaitOnlyBrieflyAndUseUpNothing(t *testing.T) {
	var limiter limiter
	now := time.Now()
	for range maintenanceBurst {
		now = now.Add(maintenanceInterval)
		limiter.take(now, false)
	}
	usual := limiter.take(now, false)
	if wait := limiter.take(now, true); wait != maintenanceLast || usual <= wait {
		t.Fatalf("the last events wait for %v, and others for %v", wait, usual)
	}
	if limiter.take(now.Add(maintenanceLast), true) != 0 || limiter.take(now.Add(usual), false) != 0 {
		t.Error("a turn has not come")
	}
}
