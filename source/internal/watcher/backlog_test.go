package watcher

import (
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"chunkline/source/event"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/receipt"
	"chunkline/source/internal/tree"
)

// keepGrowing adds a byte to the file each second, and returns the files that fell due.
func (b *bench) keepGrowing(d time.Duration) (due []tree.File) {
	for range d / time.Second {
		b.grow(int(b.cfg.Tree.File("f").Latest().Version.Size) + 1)
		due = append(due, b.pass(time.Second)...)
	}
	return due
}

func (b *bench) readReceipts(dispose tree.Disposal) {
	b.cfg.Receipts = &Receipts{Dispose: dispose, Advisor: receipt.NewAdvisor(nil, false, b.cfg.Log), OnReceipt: func(tree.File, journal.Entry, error) {}}
}

// sent does for f what a session would, and returns a function that delivers an event about it.
func (b *bench) sent(f tree.File) (answer func(event.Type)) {
	now := time.Now()
	e := journal.Entry{Path: f.Path, ID: "ID", Created: now, Updated: now, State: journal.Sent, FileVersion: f.Version, Unsettled: f.Unsettled}
	if err := b.updateEntry(b.Context(), f, func(old *journal.Entry) { *old = e }); err != nil {
		b.Fatal(err)
	}
	b.end(f, nil)
	return func(kind event.Type) {
		events := []event.Event{event.New(kind, "group", event.Generation{Path: e.Path, ID: e.ID, Created: e.Created})}
		if err := b.handleEvents(b.Context(), events); err != nil {
			b.Fatal(err)
		}
	}
}

func TestFileThatNeverRestsIsNamedOnceAndCounted(t *testing.T) {
	withBench(t, func(b *bench) {
		var log strings.Builder
		var waiting int
		b.cfg.Log, b.cfg.OnWaiting = slog.New(slog.NewTextHandler(&log, nil)), func(files int) { waiting = files }
		if due := b.keepGrowing(longWait); len(due) > 0 || waiting != 0 {
			b.Fatalf("%d files were due and %d counted, want none yet", len(due), waiting)
		}
		if b.keepGrowing(longWait); waiting != 1 || strings.Count(log.String(), "--max-wait") != 1 {
			b.Fatalf("%d files were counted, and the log has:\n%s", waiting, &log)
		}
		b.sent(b.awaitOne(2*minAge, 120))
		if b.awaitNone(2 * scanEvery); waiting != 0 {
			b.Errorf("%d files are still counted", waiting)
		}
	})
}

func TestMaxWaitReleasesAFileOnceInEachPeriod(t *testing.T) {
	withBench(t, func(b *bench) {
		b.cfg.MaxWait = 20 * time.Second
		for _, outcome := range []error{nil, tree.ErrChanged, nil} {
			early, due := b.keepGrowing(15*time.Second), b.keepGrowing(8*time.Second)
			if len(early) > 0 || len(due) != 1 || !due[0].Unsettled {
				b.Fatalf("due early: %+v; on time: %+v", early, due)
			}
			b.end(due[0], outcome)
		}
	})
}

func TestVersionThatMaxWaitReleasedStaysUntilItIsAtRest(t *testing.T) {
	withBench(t, func(b *bench) {
		b.cfg.MaxWait = time.Second
		b.readReceipts(tree.Delete)
		b.grow(1)
		f := b.awaitOne(2*time.Second, 1)
		b.sent(f)(event.TypePublished)
		if b.awaitNone(minAge - 3*time.Second); b.files["f"].busy {
			b.Fatal("the file is being taken away before it was at rest")
		}
		b.awaitNone(minAge)
		if err := b.handleVerified(b.Context(), <-b.verified); err != nil {
			b.Fatal(err)
		}
		if _, err := os.Lstat(f.Local()); !tree.IsNotExist(err) {
			b.Errorf("the file is still there (error: %v)", err)
		}
	})
}

func TestMaxWaitReleasesAFileThatOutgrowsEachReadWithoutMinAge(t *testing.T) {
	withBench(t, func(b *bench) {
		b.cfg.MinAge, b.cfg.MaxWait = 0, 10*time.Second
		b.grow(1)
		f := b.awaitOne(2*scanEvery, 1)
		for began := time.Now(); !f.Unsettled; f = b.awaitOne(time.Second, f.Version.Size+1) {
			if time.Since(began) > b.cfg.MaxWait+2*time.Second {
				b.Fatal("the file is still read as if it were at rest")
			}
			b.grow(int(f.Version.Size) + 1)
			b.end(f, tree.ErrChanged)
		}
	})
}

func TestVersionThatMaxWaitReleasedIsStillUnsettledAfterARestart(t *testing.T) {
	withBench(t, func(b *bench) {
		b.grow(1)
		f := b.cfg.Tree.File("f").Latest()
		if err := errors.Join(b.updateEntry(b.Context(), f, func(e *journal.Entry) {
			*e = journal.Entry{Path: f.Path, ID: "ID", Updated: time.Now(), State: journal.Sending, FileVersion: f.Version, Unsettled: true}
		}), b.resume(b.Context())); err != nil {
			b.Fatal(err)
		}
		if !b.awaitOne(2*tick, 1).Unsettled {
			b.Error("the file counts as at rest, so --after could take it at once")
		}
	})
}

func TestNextVersionWaitsForTheLastOnesAnswer(t *testing.T) {
	for _, kind := range []event.Type{event.TypePublished, event.TypeFailed, event.TypeSuperseded} {
		withBench(t, func(b *bench) {
			b.cfg.MinAge, b.cfg.MaxWait = time.Second, 2*time.Second
			b.readReceipts(nil)
			b.grow(1)
			answer := b.sent(b.awaitOne(3*time.Second, 1))
			for size := 2; size <= 3; size++ {
				b.grow(size)
				b.awaitNone(3 * time.Second)
			}
			answer(kind)
			b.awaitOne(2*tick, 3)
		})
	}
}

func TestHoldIsBoundedAndGrowsUntilAReceiptComes(t *testing.T) {
	withBench(t, func(b *bench) {
		b.readReceipts(nil)
		b.grow(1)
		f := b.awaitOne(2*minAge, 1)
		next := func(hold time.Duration) {
			b.sent(f)
			b.grow(int(f.Version.Size) + 1)
			b.awaitNone(hold - time.Second)
			f = b.awaitOne(2*time.Second, f.Version.Size+1)
		}
		next(minHold)
		next(2 * minHold)
		next(4 * minHold)
		b.sent(f)(event.TypePublished)
		b.grow(10)
		f = b.awaitOne(minAge+2*scanEvery, 10)
		next(minHold)
	})
}
