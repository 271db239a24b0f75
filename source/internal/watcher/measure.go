package watcher

import (
	"context"
	"time"

	"chunkline/source/internal/tree"
)

// measureEvery is how often the backlog is reported.
const measureEvery = time.Second

// Backlog is the files whose latest content Kafka does not have in full. Those that cannot be sent are left out.
type Backlog struct {
	Files int
	Bytes int64
	// Oldest is when the file that has waited longest was found. It is zero if there is none.
	Oldest time.Time
}

func (w *Watcher) reportBacklog() {
	if w.cfg.OnBacklog == nil || time.Since(w.measured) < measureEvery {
		return
	}
	w.measured = time.Now()
	b := Backlog{Files: w.backlog.Len()}
	for e := w.backlog.Front(); e != nil; e = e.Next() {
		t, _ := e.Value.(*tracked)
		if b.Bytes += t.version.Size; b.Oldest.IsZero() {
			b.Oldest = t.unsent.since
		}
	}
	w.cfg.OnBacklog(b)
}

// Survey reports the backlog until ctx ends, and changes nothing. It stands in for Run while
// that cannot start, because Kafka has yet to answer. It starts the notifications, so that Run knows which files
// were closed meanwhile.
func Survey(ctx context.Context, cfg Config) {
	cfg.Tree.Walk(".", cfg.Notifier.add)(func(tree.File, error) bool { return ctx.Err() == nil })
	w := New(cfg)
	for pause := measureEvery; cfg.OnBacklog != nil; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		start := time.Now()
		b, err := w.survey(ctx)
		if err != nil {
			return // Run meets the same error, and reports it
		}
		cfg.OnBacklog(b)
		pause = max(cfg.ScanEvery, scanPauseFactor*time.Since(start))
	}
}

func (w *Watcher) survey(ctx context.Context) (b Backlog, err error) {
	if err := w.loadDates(ctx); err != nil {
		return b, err
	}
	for f, problem := range w.cfg.Tree.Walk(".", w.notifier.add) {
		if err := ctx.Err(); err != nil {
			return b, err
		}
		if problem != nil {
			continue
		}
		e, err := w.cfg.Journal.Get(ctx, w.dated(f).Path)
		if err != nil {
			return b, err
		}
		if now := time.Now(); !e.IsSent(f.Version, now) && !e.MayBeSent(f.Version, now) {
			b = Backlog{b.Files + 1, b.Bytes + f.Version.Size, w.started}
		}
	}
	return b, nil
}
