package engine

import (
	"iter"
	"slices"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/internal/mirror"
	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/scan"
	"chunkline/source/manifest"
)

// passing is the pass over a mirror's tree that is under way.
type passing struct {
	*mirror.Pass
	next func() (*model.Observation, bool)
	stop func()
	took time.Duration

	enter   func(dir string) // is called before a directory is listed; may be nil
	reached string           // the last name that it has yielded
	ahead   *ahead           // nil until it first pauses
}

// beginPass begins a pass, unless asked is nil.
func (e *engine) beginPass(asked *plan.Stocktake) {
	if asked == nil {
		return
	}
	pass := &mirror.Pass{Mirror: e.cfg.Mirror, Stocktake: *asked, Now: time.Now(), Entries: func(paths []string) ([]model.Entry, error) {
		entries, _ := e.entries(paths)
		return entries, e.ctx.Err()
	}}
	var enter func(dir string)
	if e.watcher != nil {
		enter = e.watcher.dir.Notifier.Add
	}
	pass.Nodes = func(admit func(string) error) iter.Seq[scan.Node] { return pass.Tree.Nodes(admit, enter) }
	if e.cfg.Plan.DryRun {
		e.estimate = &estimate{added: map[likeness]int64{}}
		pass.Dropped = func(entry *manifest.Entry) {
			e.estimate.drop(entry)
			e.reportDropped(pass.Header.Path(entry.Name), entry)
		}
		pass.Shaped = func(entry *manifest.Entry) {
			f := pass.Tree.File(entry.Name)
			f.Version.Size = chunk.UnknownSize
			e.check(e.cfg.Report(plan.Report{Outcome: model.Outcome{File: f}}))
		}
	}
	e.pass = &passing{Pass: pass, enter: enter, reached: manifest.Root}
	e.pass.next, e.pass.stop = iter.Pull(pass.Run())
}

// continuePass goes on with the pass for a batch of files, and reports whether there is more to do at once.
func (e *engine) continuePass() (more bool) {
	p := e.pass
	if p == nil {
		return false
	} else if e.planner.Crowded() || e.cfg.Plan.Once && !e.hasRoom() {
		return e.lookAhead()
	}
	began, over := time.Now(), false
	e.observe(func() (model.Observation, bool) {
		o, ok := p.next()
		for o != nil && e.tookAhead(o.File.Name) {
			o, ok = p.next()
		}
		if over = !ok; o == nil {
			return model.Observation{}, false
		}
		e.estimate.add(o)
		p.reached = o.File.Name
		return *o, true
	})
	if p.took += time.Since(began); over && e.ctx.Err() == nil {
		e.endPass()
	}
	return true
}

func (e *engine) endPass() {
	p, m := e.pass, e.cfg.Mirror
	e.pass = nil
	p.end()
	if e.estimate != nil && p.Stock.Err == nil {
		if p.Stock.Err = e.estimate.check(p.Pass); !p.HasManifest() {
			e.cfg.Log.Info("the state directory has no manifest of this mirror, so what sites would delete is not known")
		}
	}
	adopt, waiting := e.planner.Stocked(time.Now(), p.Stock)
	switch {
	case !p.Stock.Drafted:
	case adopt:
		adopt = e.check(e.commit(p.Pass))
	default:
		m.Discard()
	}
	if adopt {
		e.planner.Manifest(time.Now(), m.Manifest())
	}
	if e.runActions(); e.watcher != nil {
		e.watcher.took = p.took
		e.watcher.afterScan(waiting)
	}
}

// commit makes a pass's draft the manifest. The journal may then forget the files that it no longer lists.
func (e *engine) commit(p *mirror.Pass) (err error) {
	var gone []string
	forget := func() {
		if now := time.Now().UTC(); err == nil && len(gone) > 0 {
			err = e.cfg.Journal.Update(e.ctx, gone, func(_ int, stored model.Entry) model.Entry {
				stored.Missing = now
				return stored
			})
		}
		gone = gone[:0]
	}
	if err := e.cfg.Mirror.Commit(p, func(path string, entry *manifest.Entry) {
		if e.reportDropped(path, entry); entry.Kind == manifest.File {
			gone = append(gone, path)
		}
		if len(gone) == model.MaxBatchFiles {
			forget()
		}
	}); err != nil {
		return err
	}
	forget()
	return err
}

func (e *engine) reportDropped(path string, entry *manifest.Entry) {
	f := e.cfg.Mirror.Tree.File(entry.Name)
	f.Path, f.Version.Size = path, entry.Size
	e.check(e.cfg.Report(plan.Report{Kind: plan.Dropped, Outcome: model.Outcome{File: f}}))
}

// want tells the planner of the files that a site lacks.
func (e *engine) want(w plan.Want) {
	var files []model.File
	var ids, paths []string
	for f, id := range e.cfg.Mirror.Listed(w.Entries) {
		if files, ids, paths = append(files, f), append(ids, id), append(paths, f.Path); len(files) == maxWanted {
			break
		}
	}
	now := time.Now()
	for batch := range slices.Chunk(paths, model.MaxBatchFiles) {
		entries, ok := e.entries(batch)
		for i := 0; ok && i < len(batch); i++ {
			e.planner.Wanted(now, w.Site, ids[i], files[i], entries[i])
		}
		files, ids = files[len(batch):], ids[len(batch):]
		e.runActions()
	}
}

// maxWanted bounds the files that one round takes up. The site asks again for the rest.
const maxWanted = 1 << 14

// estimate is a dry run's guess at what the sites' guard would say. It reads no file, so it takes a new one that has a
// deleted one's size and time for a rename.
type estimate struct {
	added   map[likeness]int64
	deleted []likeness
}

type likeness struct{ size, time int64 }

func (s *estimate) add(o *model.Observation) {
	if s != nil && o.Err == nil {
		s.added[likeness{o.File.Version.Size, manifest.Nanos(o.File.Version.ModTime())}]++
	}
}

func (s *estimate) drop(e *manifest.Entry) {
	if e.Kind != manifest.Directory {
		s.deleted = append(s.deleted, likeness{e.Size, e.ModTime})
	}
}

func (s *estimate) check(p *mirror.Pass) error {
	change := manifest.Change{Before: p.Had, Listed: p.Has}
	for _, l := range s.deleted {
		if s.added[l]--; s.added[l] < 0 {
			change.Deleted++
		}
	}
	return p.Header.MaxDelete.Check(change)
}
