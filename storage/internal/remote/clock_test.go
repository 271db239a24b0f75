package remote

import (
	"testing"
	"time"
)

func TestASlowAnswerDoesNotSetTheStoresClockBack(t *testing.T) {
	local, store := time.Now(), time.Unix(1_700_000_000, 0)
	seconds := func(from time.Time, n int) time.Time { return from.Add(time.Duration(n) * time.Second) }
	var clock Clock
	if _, known := clock.At(local); known {
		t.Error("the clock is known before any answer")
	}
	for _, step := range []struct {
		what                        string
		date, asked, answered, want int
	}{
		{"the first answer", 0, 0, 1, 0},
		{"a prompter one", 2, 2, 2, 2},
		{"a slow one", 3, 3, 8, 8},
		{"a prompt one from a clock that stepped back", 5, 9, 9, 5},
		{"a slow one, long after", 16, 20, 25, 16},
	} {
		clock.Observe(seconds(store, step.date), seconds(local, step.asked), seconds(local, step.answered))
		if got, known := clock.At(seconds(local, step.answered)); !known || !got.Equal(seconds(store, step.want)) {
			t.Errorf("after %s the clock is at %s (known: %t), want %ds", step.what, got.Sub(store), known, step.want)
		}
	}
	if _, known := clock.At(seconds(local, 25+61)); known {
		t.Error("a reading of over a minute ago is still used")
	}
}
