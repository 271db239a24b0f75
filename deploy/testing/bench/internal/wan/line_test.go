package wan

import (
	"testing"
	"time"
)

func TestBurstIsPacedDelayedAndCutAtTheQueuesEnd(t *testing.T) {
	router, now := bottleneck{Shape: Shape{RoundTrip: 100 * time.Millisecond, Rate: 1e6}}, time.Now()
	var arrivals []time.Duration
	for range 200 {
		if due, ok := router.admit(now, 1000); ok {
			arrivals = append(arrivals, due.Sub(now))
		}
	}
	if n := len(arrivals); n != 101 || arrivals[0] != 51*time.Millisecond || arrivals[n-1] != 151*time.Millisecond {
		t.Errorf("got %v, want a packet each millisecond from 51 to 151 ms", arrivals)
	}
}

func TestLossIsAtItsRate(t *testing.T) {
	router, now, lost := bottleneck{Shape: Shape{Rate: 1e9, Loss: 0.01}}, time.Now(), 0
	for i := range 100_000 {
		if _, ok := router.admit(now.Add(time.Duration(i)*time.Millisecond), 1000); !ok {
			lost++
		}
	}
	if lost < 750 || lost > 1250 { // eight standard deviations
		t.Errorf("%d of 100,000 packets were lost, want about 1,000", lost)
	}
}
