package watcher

import (
	"context"

	"chunkline/source/internal/tree"
)

// dated returns f under the path at which it is sent. If the prefix has a date, a file that was handed out before
// has the date that it had then. Whether it may keep that takes a read, which is left to the session.
func (w *Watcher) dated(f tree.File) tree.File {
	if !tree.HasDate(w.cfg.Tree.Prefix) {
		return f
	}
	return f.Dated(w.cfg.Tree.Prefix, f.Name, w.dates[f.Name])
}

// current returns the version of a file that the watcher last saw.
func (w *Watcher) current(t *tracked) tree.File {
	f := w.cfg.Tree.File(t.name)
	f.Version = t.version
	return w.dated(f)
}

// loadDates reads the files' dates from the journal, which drops those that it has pruned. The dates of tracked
// files are kept, since the journal may not have them yet.
func (w *Watcher) loadDates(ctx context.Context) error {
	if !tree.HasDate(w.cfg.Tree.Prefix) {
		return nil
	}
	dates, err := w.cfg.Journal.Dates(ctx)
	if err != nil {
		return err
	}
	for name, date := range w.dates {
		if w.files[name] != nil {
			dates[name] = date
		}
	}
	w.dates = dates
	return nil
}

// isPresent reports whether a path belongs to a file that is still in the directory.
func (w *Watcher) isPresent(path string) bool {
	f, ok := w.cfg.Tree.FileAt(path)
	t := w.files[f.Name]
	return ok && t != nil && w.current(t).Path == path
}
