package engine

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/scan"
)

const minAge = 5 * time.Second

// bench is a watcher without notifications or Kafka, on synctest's clock. The test takes the session's place.
type bench struct {
	*testing.T
	*watcher
}

func withBench(t *testing.T, test func(bench)) {
	synctest.Test(t, func(t *testing.T) {
		j, err := journal.OpenExclusive(t.Context(), filepath.Join(t.TempDir(), "journal"), "topic")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { j.Close() })
		root := t.TempDir()
		test(bench{t, newWatcher(t.Context(), Config{
			Plan: plan.Options{Root: root, Skip: plan.SkipSent, MinAge: minAge}, Journal: j, Entries: j.GetAll,
			Log: slog.New(slog.DiscardHandler), Report: func(plan.Report) error { return nil },
		}, WatchConfig{Tree: scan.Tree{Root: root}}, &scan.Notifier{})})
	})
}

func (b bench) start() {
	done := make(chan error)
	go func() { done <- b.run(b.cfg.Plan) }()
	b.Cleanup(func() {
		b.fail(context.Canceled)
		if err := <-done; !errors.Is(err, context.Canceled) {
			b.Error(err)
		}
	})
}

func (b bench) write(name string) {
	if err := os.WriteFile(filepath.Join(b.dir.Root, name), []byte("content"), 0o600); err != nil {
		b.Fatal(err)
	}
}

// within returns the next file that is handed to the session, which must be in time.
func (b bench) within(limit time.Duration) model.File {
	b.Helper()
	select {
	case batch := <-b.outbox.batches:
		return batch.Files[0]
	case <-time.After(limit):
		b.Fatalf("no file went within %s", limit)
		return model.File{}
	}
}

func TestScanFindsAFileWhoseNotificationWasLost(t *testing.T) {
	withBench(t, func(b bench) {
		b.start()
		time.Sleep(scanEvery * 5 / 2)
		b.write("f")
		b.within(scanEvery + minAge)
	})
}

func TestFilesGoOutDuringASlowScan(t *testing.T) {
	withBench(t, func(b bench) {
		for i := range 60 {
			b.write(strconv.Itoa(i))
		}
		b.dir.Skip = func(string) bool { time.Sleep(time.Second); return false }
		b.start()
		b.within(3 * minAge)
	})
}

func TestBacklogIsReportedUntilKafkaHasTheFile(t *testing.T) {
	withBench(t, func(b bench) {
		reports := make(chan plan.Backlog, 100)
		b.OnBacklog = func(backlog plan.Backlog) { reports <- backlog }
		b.write("f")
		found := time.Now()
		b.start()
		if got, want := <-reports, (plan.Backlog{Files: 1, Bytes: 7, Oldest: found}); got != want {
			b.Errorf("the backlog is %+v, want %+v", got, want)
		}
		b.cfg.Session.OnOutcome(model.Outcome{File: b.within(minAge)})
		for synctest.Wait(); len(reports) > 0; {
			<-reports
		}
		if got := <-reports; got != (plan.Backlog{}) {
			b.Errorf("the backlog is still %+v", got)
		}
	})
}

func TestRemovalIsJournaledThoughTheWatcherIsStopped(t *testing.T) {
	withBench(t, func(b bench) {
		b.write("f")
		version := b.dir.Inspect(b.dir.File("f"), true, false).File.Version
		published := model.Entry{Path: "f", ID: "id", State: model.Sent, FileVersion: version, Closed: true, Published: []string{"group"}}
		if err := b.cfg.Journal.Update(b.Context(), []string{"f"}, func(int, model.Entry) model.Entry { return published }); err != nil {
			b.Fatal(err)
		}
		b.cfg.Plan.Receipts, b.cfg.Plan.Remove = true, true
		b.cfg.Dispose = func(f model.File, aside string) error {
			b.fail(context.Canceled)
			return scan.Delete(f, aside)
		}
		if err := b.run(b.cfg.Plan); !errors.Is(err, context.Canceled) {
			b.Error(err)
		}
		if e, err := b.cfg.Journal.Get(b.Context(), "f"); err != nil || e.FileVersion == version {
			b.Errorf("the journal still has the removed file as sent: %+v, %v", e, err)
		}
	})
}

func TestUnfinishedFileOfADatedPrefixResumesWithoutOne(t *testing.T) {
	withBench(t, func(b bench) {
		unfinished := model.Entry{Path: "2030/f", ID: "id", State: model.Sending, Date: model.Date{File: "f"}}
		if err := b.cfg.Journal.Update(b.Context(), []string{unfinished.Path}, func(int, model.Entry) model.Entry { return unfinished }); err != nil {
			b.Fatal(err)
		}
		b.start()
		if f := b.within(tick); f.Path != unfinished.Path {
			b.Errorf("%q went, want %q, so that it is cancelled", f.Path, unfinished.Path)
		}
	})
}
