package engine

import (
	"time"

	"chunkline/source/internal/model"
	"chunkline/source/internal/scan"
)

// trace searches for the files that have had a name before those that are due. A search may read and unpack large
// files, so it runs beside the loop.
func (w *watcher) trace(due []model.File) {
	paths := make([]string, len(due))
	for i := range due {
		paths[i] = w.dir.LastPath(due[i].Name)
	}
	entries, ok := w.entries(paths)
	if !ok {
		return
	}
	var searches []*scan.Search
	for i, f := range due {
		if entries[i].ID == "" {
			w.planner.Traced(time.Now(), f)
		} else {
			searches = append(searches, w.dir.NewSearch(f, entries[i]))
		}
	}
	if len(searches) == 0 {
		return
	}
	w.tasks.Go(func() {
		listed := scan.Listings{}
		for _, s := range searches {
			if err := s.Run(w.ctx, listed, w.Scratch); err != nil && w.ctx.Err() == nil {
				w.cfg.Log.Error("a rotated file cannot be read, so lines of the log may be missing", "file", s.Next.Local(), "reason", err)
			}
		}
		w.inbox <- func() {
			for _, s := range searches {
				if w.dir.Logs.Adopt(s) {
					w.cfg.Log.Info("found a rotated file of the log, which is sent first", "file", s.Next.Local())
				}
				w.planner.Traced(time.Now(), s.Next)
			}
		}
	})
}
