package scan

import (
	"context"
	"iter"
	"path"
	"time"

	"chunkline/source/internal/model"
)

// Directory is a tree that is being watched. It is for one goroutine.
type Directory struct {
	Tree
	Notifier *Notifier
	// Dates are those under which files were sent, by name. A file keeps its date while it exists. Whether it may
	// keep it for a new version takes a read, which is left until that is sent.
	Dates map[string]model.Date
	// Logs holds the files that have left their names. Until it drops one, that is what its name is observed to have.
	Logs Logs
}

// Scan yields the files at and below each name, and the absence of a name that is no file. The name of the whole
// tree is ".". The files' paths have no dates yet.
func (d *Directory) Scan(names ...string) iter.Seq[model.Observation] {
	return func(yield func(model.Observation) bool) {
		for _, name := range names {
			found := false
			for f, err := range d.Walk(name, d.Notifier.Add) {
				if found = found || f.Name == name; !yield(d.observe(f, err)) {
					return
				}
			}
			if found {
				continue
			}
			for _, held := range d.Logs.below(name) { // which may have gone without a notification of their own
				if !yield(d.stat(held)) {
					return
				}
			}
			if !yield(d.absent(name)) {
				return
			}
		}
	}
}

// List observes the files in a directory and below, with their writers.
func (d *Directory) List(_ context.Context, dir string) (found []model.Observation) {
	for f, err := range d.Walk(dir, d.Notifier.Add) {
		found = append(found, withWriters(d.observe(f, err)))
	}
	return found
}

// Inspect observes a file under the path at which it is sent. It takes its version on trust unless stat is set.
func (d *Directory) Inspect(f model.File, stat, writers bool) model.Observation {
	var o model.Observation
	if d.ManifestRoot != "" && f.Name == model.ManifestName {
		return model.Observation{File: Latest(d.File(f.Name))}
	}
	if f.Path = d.File(f.Name).Path; stat {
		o = d.stat(f.Name)
	} else {
		o = d.oldest(d.describe(f, nil))
	}
	if HasDate(d.Prefix) && o.Err == nil && !o.Absent {
		o.File = Dated(o.File, d.Prefix, f.Name, d.Dates[f.Name])
	}
	if writers {
		o = withWriters(o)
	}
	if writers && o.File.Via != "" { // only a version that is taken after the writer has gone is the last
		o.File = Latest(o.File)
	}
	return o
}

func (d *Directory) stat(name string) model.Observation {
	for f, err := range d.Walk(name, d.Notifier.Add) {
		if f.Name == name {
			return d.observe(f, err)
		}
		break // any other file lies in a directory that has taken the name
	}
	return d.absent(name)
}

func (d *Directory) describe(f model.File, err error) model.Observation {
	return model.Observation{File: f, Err: err, IsMarker: d.IsMarker(f.Name), Writers: d.Notifier.writers(f)}
}

// observe takes what a stat has just found.
func (d *Directory) observe(f model.File, err error) model.Observation {
	o := d.describe(f, err)
	d.Logs.note(o)
	return d.oldest(o)
}

func (d *Directory) absent(name string) model.Observation {
	o := model.Observation{File: d.File(name), Absent: true}
	d.Logs.note(o)
	if o = d.oldest(o); o.Absent {
		d.Forget(name)
	}
	return o
}

// LastPath returns the path under which a name was last sent.
func (d *Directory) LastPath(name string) string {
	return path.Join(ExpandDate(d.Prefix, time.Unix(d.Dates[name].Seconds, 0)), name)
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
