package engine

import (
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"chunkline/source/event"
	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/scan"
)

// runActions carries out the planner's actions until there are none, and reports whether there were any. Once
// the sender has ended, which it does if the journal fails, the user is still told of things but no file is touched.
func (e *engine) runActions() (acted bool) {
	for a := e.planner.Take(); !a.Empty(); a, acted = e.planner.Take(), true {
		if e.unsaved = append(e.unsaved, a.Save...); e.ctx.Err() == nil {
			e.check(e.save(e.ctx))
		}
		if a.Sites != nil && e.cfg.Journal != nil && e.ctx.Err() == nil {
			e.check(e.cfg.Journal.SaveSites(e.ctx, a.Sites))
		}
		for _, record := range a.Log {
			if e.cfg.Log.Enabled(e.ctx, record.Level) {
				_ = e.cfg.Log.Handler().Handle(e.ctx, record) // as the logger's own methods do
			}
		}
		for _, r := range a.Report {
			if !r.Interrupted || !e.quiet() {
				e.check(e.cfg.Report(r))
			}
		}
		for _, f := range a.Release {
			e.watcher.dir.Logs.Drop(f)
		}
		for batch := range slices.Chunk(a.Inspect, model.MaxBatchFiles) {
			e.inspect(batch)
		}
		for _, dir := range a.List {
			e.list(dir)
		}
		for _, marker := range a.Survey {
			e.surveyFolder(marker)
		}
		e.receive(a.Replay)
		e.send(a.Send)
		e.verify(a.Verify)
		for batch := range slices.Chunk(a.Trace, model.MaxBatchFiles) {
			e.watcher.trace(batch)
		}
		for _, w := range a.Want {
			e.want(w)
		}
		if e.ctx.Err() == nil {
			e.beginPass(a.Stocktake)
		}
		if beat := a.Beat; beat != nil && e.ctx.Err() == nil {
			e.tasks.Go(func() { e.beat(e.ctx, beat, beatTimeout) })
		}
	}
	return acted
}

// save journals the planner's changes in one write. What it fails to write is kept for the sender's last try.
func (e *engine) save(ctx context.Context) error {
	if len(e.unsaved) == 0 || e.cfg.Plan.DryRun || e.cfg.Journal == nil {
		e.unsaved = nil
		return nil
	}
	// Each site's receipt changes the entry, which is still read and written only once.
	var paths []string
	saves := map[string][]*plan.Save{}
	for i := range e.unsaved {
		path := e.unsaved[i].Entry.Path
		if saves[path] = append(saves[path], &e.unsaved[i]); len(saves[path]) == 1 {
			paths = append(paths, path)
		}
	}
	err := e.cfg.Journal.Update(ctx, paths, func(i int, stored model.Entry) model.Entry {
		for _, save := range saves[paths[i]] {
			stored = save.Apply(stored)
		}
		return stored
	})
	if err == nil {
		e.unsaved = nil
	} else if e.cfg.Plan.Once {
		err = fmt.Errorf("%w: %w", errNotRecorded, err)
	}
	return err
}

// noEntries stands for the entries of a batch where none are needed.
var noEntries [model.MaxBatchFiles]model.Entry

// entries returns the entry of each path, and whether the sender goes on.
func (e *engine) entries(paths []string) ([]model.Entry, bool) {
	if e.cfg.Entries == nil || e.cfg.Plan.Skip == plan.SkipNothing || e.ctx.Err() != nil {
		return noEntries[:], e.ctx.Err() == nil
	}
	entries, err := e.cfg.Entries(e.ctx, paths)
	return entries, e.check(err)
}

func (e *engine) inspect(asked []plan.Inspect) {
	if e.ctx.Err() != nil {
		return
	}
	found, paths := make([]model.Observation, len(asked)), make([]string, len(asked))
	for i, a := range asked {
		found[i] = e.files.Inspect(a.File, a.Stat, a.Writers)
		paths[i] = found[i].File.Path
	}
	entries, ok := e.entries(paths)
	for i, now := 0, time.Now(); ok && i < len(found); i++ {
		e.planner.Inspected(now, found[i], &entries[i])
	}
}

func (e *engine) list(dir string) {
	var newest time.Time
	var err error
	if e.watcher != nil {
		newest, err = e.watcher.newest(dir)
	}
	if found := e.files.List(e.ctx, dir); e.check(err) {
		e.planner.Listed(time.Now(), dir, found, newest)
	}
}

// surveyFolder gives the planner the entries around a marker. If the journal fails the sender ends, so that the marker does not go.
func (e *engine) surveyFolder(marker model.File) {
	if e.ctx.Err() != nil {
		return
	}
	own, err := e.cfg.Journal.Get(e.ctx, marker.Path)
	dir, _ := path.Split(marker.Path)
	if e.check(err) {
		e.planner.Surveyed(time.Now(), marker, &own, func(yield func(*model.Entry) bool) {
			more := true
			e.check(e.cfg.Journal.Below(e.ctx, dir, func(entry model.Entry) { more = more && yield(&entry) }))
		})
	}
}

// send puts files into the outbox. The loop passes that on to feed in kafka.go, which calls Session.Send. A dry run
// only opens them, to find those that cannot be read.
func (e *engine) send(due []model.File) {
	if len(due) == 0 || e.ctx.Err() != nil || e.watcher != nil && !e.watcher.checkRoot() {
		return
	}
	if e.cfg.Mirror != nil && !e.cfg.Plan.DryRun && !e.check(e.cfg.Mirror.Begin(due)) {
		return
	}
	for i, f := range due {
		if e.cfg.Plan.DryRun {
			reader, err := scan.Open(f)
			if err == nil {
				err = reader.Close()
			}
			e.sent(model.Outcome{File: f, Entry: model.Entry{Created: time.Now()}, Err: err})
			continue
		}
		if f.First = e.goesFirst(f); f.First {
			e.cfg.Session.Precedence.Announce()
			e.urgent.add(f, len(due)-i)
		} else {
			e.outbox.add(f, len(due)-i)
		}
		if e.watcher != nil {
			e.watcher.dir.Remember(f)
		}
	}
}

// sent takes an outcome that the session has given to OnOutcome.
func (e *engine) sent(o model.Outcome) {
	if e.watcher != nil { // the session gives a rewritten file a new date
		e.watcher.dir.Remember(o.File)
	}
	e.planner.Sent(time.Now(), o)
}

// receive passes on events, which may be about anyone's files. A watcher's go with their entries.
func (e *engine) receive(events []event.Event) {
	if e.watcher != nil && len(events) > 0 {
		e.watcher.receiveWithEntries(events)
		return
	}
	for i := range events {
		e.planner.Receipt(time.Now(), &events[i], model.File{}, model.Entry{})
	}
}
