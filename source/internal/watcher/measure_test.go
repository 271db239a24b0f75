package watcher

import (
	"testing"
	"time"

	"chunkline/source/internal/transfer"
)

func TestBacklogCountsAFileUntilKafkaHasIt(t *testing.T) {
	withBench(t, func(b *bench) {
		var got Backlog
		b.cfg.OnBacklog = func(now Backlog) { got = now }
		expect := func(want Backlog) {
			b.Helper()
			if got != want {
				b.Fatalf("the backlog is %+v, want %+v", got, want)
			}
		}
		found := time.Now()
		b.grow(10)
		b.pass(2 * time.Second)
		expect(Backlog{1, 10, found})

		// Neither a change nor being handed out resets its age.
		b.grow(30)
		f := b.awaitOne(2*minAge, 30)
		expect(Backlog{1, 30, found})

		if err := b.handleOutcome(b.Context(), transfer.Outcome{File: f}); err != nil {
			b.Fatal(err)
		}
		b.pass(2 * measureEvery)
		expect(Backlog{})
	})
}
