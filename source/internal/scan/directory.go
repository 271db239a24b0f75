package scan

import (
	"context"
	"iter"

	"chunkline/source/internal/model"
)

// Directory is a tree that is being watched. It is for one goroutine.
type Directory struct {
	Tree
	Notifier *Notifier
	// Dates are those under which files were sent, by name. A file keeps its date while it exists. Whether it may
	// keep it for a new version takes a read, which is left until that is sent.
	Dates map[string]model.Date
}

// Scan yields the files at and below each name, and the absence of a name that is no file. The name of the whole
// tree is ".". The files' paths have no dates yet.
func (d *Directory) Scan(names ...string) iter.Seq[model.Observation] {
	return func(yield func(model.Observation) bool) {
		for _, name := range names {
			found := false
			for f, err := range d.Walk(name, d.Notifier.add) {
				if found = found || f.Name == name; !yield(d.observe(f, err)) {
					return
				}
			}
			if !found && !yield(d.absent(name)) {
				return
			}
		}
	}
}

// List observes the files in a directory and below, with their writers.
func (d *Directory) List(_ context.Context, dir string) (found []model.Observation) {
	for f, err := range d.Walk(dir, d.Notifier.add) {
		found = append(found, withWriters(d.observe(f, err)))
	}
	return found
}

// Inspect observes a file under the path at which it is sent. It takes its version on trust unless stat is set.
func (d *Directory) Inspect(f model.File, stat, writers bool) model.Observation {
	f.Path = d.File(f.Name).Path
	var err error
	if stat {
		found := false
		for latest, problem := range d.Walk(f.Name, d.Notifier.add) {
			if found = latest.Name == f.Name; found {
				f, err = latest, problem
			}
			break // any other file lies in a directory that has taken the name
		}
		if !found {
			return d.absent(f.Name)
		}
	}
	if HasDate(d.Prefix) && err == nil {
		f = Dated(f, d.Prefix, f.Name, d.Dates[f.Name])
	}
	if writers {
		return withWriters(d.observe(f, err))
	}
	return d.observe(f, err)
}

func (d *Directory) observe(f model.File, err error) model.Observation {
	return model.Observation{File: f, Err: err, IsMarker: d.IsMarker(f.Name), Writers: d.Notifier.writers(f)}
}

func (d *Directory) absent(name string) model.Observation {
	d.Forget(name)
	return model.Observation{File: d.File(name), Absent: true}
}

// Remember keeps the date under which a file is sent, if it has one.
func (d *Directory) Remember(f model.File) {
	if f.Date.File != "" {
		d.Dates[f.Name] = f.Date
	}
}

// Forget drops the date of a name that has gone, if nothing would tell its file from a successor that reuses the inode.
func (d *Directory) Forget(name string) {
	if d.Dates[name].Born == 0 {
		delete(d.Dates, name)
	}
}
