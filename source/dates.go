package source

import (
	"context"
	"path/filepath"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/tree"
)

// dater gives files their dates, if the prefix has one.
type dater struct {
	prefix string
	dates  map[string]tree.Date // by Date.File
	// entry returns a path's journal entry. If it is nil, no content is read, and the dates are not final.
	entry func(ctx context.Context, path string) (journal.Entry, error)
}

// dater reads the dates that a journal has for files. j may be nil.
func (c *Config) dater(ctx context.Context, j *journal.Journal) (d dater, err error) {
	if d.prefix = c.Prefix; j != nil && tree.HasDate(c.Prefix) {
		d.entry = j.Get
		d.dates, err = j.Dates(ctx)
	}
	return d, err
}

// date returns f under its date. key is the name by which the journal knows the file.
func (d dater) date(ctx context.Context, f tree.File, key string) (tree.File, error) {
	if !tree.HasDate(d.prefix) {
		return f, nil
	}
	if f = f.Dated(d.prefix, key, d.dates[key]); d.entry == nil {
		return f, nil
	}
	return journal.CheckDate(ctx, f, d.prefix, d.entry)
}

// dateForSend dates one of Send's files. Runs in any directory share a journal, so it knows a file by its
// absolute name.
func (d dater) dateForSend(ctx context.Context, f tree.File) (tree.File, error) {
	if !tree.HasDate(d.prefix) {
		return f, nil
	}
	name, err := filepath.Abs(f.Local())
	if err != nil {
		return f, err
	}
	return d.date(ctx, f, name)
}
