package watcher

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
)

const (
	minAge    = 5 * time.Second
	scanEvery = time.Second
)

// bench is a watcher that gets no notifications, on synctest's clock.
type bench struct {
	*testing.T
	*Watcher
	complaints int
}

func withBench(t *testing.T, test func(*bench)) {
	synctest.Test(t, func(t *testing.T) {
		j, err := journal.OpenExclusive(t.Context(), filepath.Join(t.TempDir(), "journal"), "topic")
		if err != nil {
			t.Fatal(err)
		}
		defer j.Close()
		b := &bench{T: t}
		b.Watcher = New(Config{
			Tree: tree.Tree{Root: t.TempDir()}, Journal: j, MinAge: minAge, ScanEvery: scanEvery,
			Log: slog.New(slog.DiscardHandler), OnFailure: func(transfer.Outcome) { b.complaints++ },
		})
		b.notifier = &Notifier{}
		test(b)
	})
}

// pass lets time go by and returns the files that fell due.
func (b *bench) pass(d time.Duration) []tree.File {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(tick) {
		if err := b.onTick(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
	files := b.batch.Files
	b.batch = tree.Batch{}
	return files
}

// grow sets the file's size, and backdates it as a copying program would.
func (b *bench) grow(size int) {
	name := filepath.Join(b.cfg.Tree.Root, "f")
	if err := errors.Join(os.WriteFile(name, make([]byte, size), 0o600), os.Chtimes(name, time.Time{}, time.Unix(1, 0))); err != nil {
		b.Fatal(err)
	}
}

func (b *bench) awaitOne(d time.Duration, size int64) tree.File {
	b.Helper()
	due := b.pass(d)
	if len(due) != 1 || due[0].Version.Size != size {
		b.Fatalf("due: %+v, want one file of %d bytes", due, size)
	}
	return due[0]
}

func (b *bench) awaitNone(d time.Duration) {
	b.Helper()
	if due := b.pass(d); len(due) > 0 {
		b.Fatalf("due: %+v, want nothing", due)
	}
}

func (b *bench) end(f tree.File, err error) {
	if err := b.handleOutcome(b.Context(), transfer.Outcome{File: f, Err: err}); err != nil {
		b.Fatal(err)
	}
}

func TestFileWrittenInBurstsIsTakenOnceQuiet(t *testing.T) {
	withBench(t, func(b *bench) {
		for size := 1; size <= 5; size++ {
			b.grow(size)
			b.awaitNone(minAge - tick)
		}
		b.end(b.awaitOne(2*scanEvery, 5), nil)
		b.awaitNone(3 * minAge)
	})
}

func TestScanFindsAFileWhoseNotificationWasLost(t *testing.T) {
	withBench(t, func(b *bench) {
		b.awaitNone(3 * scanEvery)
		b.grow(1)
		b.awaitOne(minAge+2*scanEvery, 1)
	})
}

func TestChangeBetweenScansIsSeenBeforeTheFileIsTaken(t *testing.T) {
	withBench(t, func(b *bench) {
		b.cfg.ScanEvery = time.Hour
		b.grow(1)
		b.awaitNone(minAge - tick)
		b.grow(2)
		b.awaitNone(minAge)
		b.awaitOne(minAge, 2)
	})
}

func TestChangeWhileBusyWaitsForTheOutcome(t *testing.T) {
	withBench(t, func(b *bench) {
		b.grow(1)
		f := b.awaitOne(2*minAge, 1)
		b.grow(2)
		b.awaitNone(2 * minAge)
		b.end(f, nil)
		b.awaitOne(2*minAge, 2)
	})
}

func TestUnreadableFileIsRetriedAndNamedOnce(t *testing.T) {
	withBench(t, func(b *bench) {
		b.grow(1)
		b.end(b.awaitOne(2*minAge, 1), os.ErrPermission)
		b.awaitNone(retryAfter)
		b.end(b.awaitOne(2*minAge, 1), os.ErrPermission)
		if b.complaints != 1 {
			b.Errorf("%d complaints, want 1", b.complaints)
		}
	})
}

func TestFilesGoOutDuringASlowScan(t *testing.T) {
	withBench(t, func(b *bench) {
		for i := range 20 {
			if err := os.WriteFile(filepath.Join(b.cfg.Tree.Root, strconv.Itoa(i)), nil, 0o600); err != nil {
				b.Fatal(err)
			}
		}
		b.cfg.Tree.Skip = func(string) bool { time.Sleep(time.Second); return false }
		began, waited := time.Now(), make(chan time.Duration, 1)
		go func() {
			<-b.Batches()
			waited <- time.Since(began)
		}()
		if err := b.scan(b.Context()); err != nil {
			b.Fatal(err)
		}
		if got := <-waited; got > 2*minAge {
			b.Errorf("the first file went after %s", got)
		}
	})
}

func TestCorrectedClockSendsAMisdatedFileAgain(t *testing.T) {
	withBench(t, func(b *bench) {
		const years = 30 * 365 * 24 * time.Hour
		time.Sleep(years) // from synctest's year 2000
		b.grow(1)
		f := b.awaitOne(2*minAge, 1)
		if err := b.cfg.Journal.Update(b.Context(), []string{f.Path}, func(int, journal.Entry) journal.Entry {
			return journal.Entry{Path: f.Path, Created: time.Now().Add(years), State: journal.Sent, FileVersion: f.Version}
		}); err != nil {
			b.Fatal(err)
		}
		b.end(f, nil)
		b.awaitNone(2 * minAge)
		b.handleClockStep(-years)
		b.awaitOne(2*minAge, 1)
	})
}
