package engine

import (
	"context"
	"errors"
	"time"

	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/scan"
	"chunkline/source/retry"
)

// This is what a watcher takes from its journal as a whole: at its start, and from time to time.

// survey stands in for the loop until ctx ends, while Kafka has yet to answer. It reports the backlog and changes
// nothing. Its first walk starts the notifications, which show the files that are closed meanwhile.
func (w *watcher) survey(ctx context.Context) {
	began := time.Now()
	w.dir.Scan(".")(func(model.Observation) bool { return ctx.Err() == nil })
	for pause := measureEvery; w.OnBacklog != nil && retry.Sleep(ctx, pause) == nil; {
		if w.loadDates() != nil {
			return // the loop meets the same error, and reports it
		}
		var b plan.Backlog
		now := time.Now()
		for o := range w.dir.Scan(".") {
			e, err := w.cfg.Journal.Get(ctx, w.dir.Inspect(o.File, false, false).File.Path)
			if err != nil || ctx.Err() != nil {
				return
			}
			if v := o.File.Version; o.Err == nil && !o.Absent && !e.IsSent(v, now) && !e.MayBeSent(v, now) {
				b = plan.Backlog{Files: b.Files + 1, Bytes: b.Bytes + v.Size, Oldest: began}
			}
		}
		w.OnBacklog(b)
		pause = max(scanEvery, scanPauseFactor*time.Since(now))
	}
}

// resume tells the planner of the unfinished generations. Those whose files the filters leave out are cancelled, since
// they would otherwise stay staged at the sites until they expire.
func (w *watcher) resume() {
	w.runActions()
	entries, err := w.cfg.Journal.Unfinished(w.ctx)
	for i := 0; w.check(err) && i < len(entries); i++ {
		if f, ours := w.dir.FileAt(entries[i].Path); ours && f.Name != model.ManifestName {
			f = scan.Latest(f)
			f.Excluded = !w.dir.Filter.Admits(f.Name) && !w.dir.IsMarker(f.Name)
			f.DateChecked = f.Excluded // another date would make another path
			w.planner.Resume(time.Now(), model.Observation{File: f, IsMarker: w.dir.IsMarker(f.Name)}, &entries[i])
		}
	}
}

// finishRemovals finishes the removals that a crash cut short, or puts back the files that must stay.
func (w *watcher) finishRemovals() error {
	if w.cfg.Mirror != nil {
		return nil
	}
	entries, err := w.cfg.Journal.Select(w.ctx, func(e model.Entry) bool {
		f, ours := w.dir.FileAt(e.Path)
		return ours && (e.HasArrived() || e.Elsewhere) && scan.IsAside(f, e.ID)
	})
	for _, e := range entries {
		var take scan.Disposal
		if w.planner.MayRemove(&e) {
			take = w.cfg.Dispose
		}
		f, _ := w.dir.FileAt(e.Path)
		f.Version = e.FileVersion
		version, failure := scan.FinishDispose(f, e.ID, take)
		if failure != nil && !errors.Is(failure, model.ErrChanged) && !errors.Is(failure, scan.ErrWriter) {
			w.cfg.Log.Error("the file is published but could not be taken away", "file", f.Local(), "reason", failure)
		}
		if e.FileVersion = version; version != f.Version { // so that a file which was put back is not sent again
			w.unsaved = append(w.unsaved, plan.Save{Entry: e, Was: e.State})
		}
	}
	return errors.Join(err, w.save(w.ctx))
}

// loadDates reads the files' dates from the journal, which drops those that it has pruned. The dates of known files
// are kept, since the journal may not have them yet.
func (w *watcher) loadDates() error {
	if !scan.HasDate(w.dir.Prefix) {
		return nil
	}
	dates, err := w.cfg.Journal.Dates(w.ctx)
	if w.planner != nil {
		for name, date := range w.dir.Dates {
			if _, known := w.planner.Version(name); known {
				dates[name] = date
			}
		}
	}
	w.dir.Dates = dates
	return err
}

// isPresent reports whether a path belongs to a file that is still in the directory.
func (w *watcher) isPresent(path string) bool {
	f, ours := w.dir.FileAt(path)
	version, known := w.planner.Version(f.Name)
	f.Version = version
	return ours && known && w.dir.Inspect(f, false, false).File.Path == path
}
