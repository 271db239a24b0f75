package source

import (
	"context"
	"path/filepath"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/tree"
)

// dates returns the dates that the journal has for files, if the prefix needs any. j may be nil.
func (c *Config) dates(ctx context.Context, j *journal.Journal) (map[string]tree.Date, error) {
	if j == nil || !tree.HasDate(c.Prefix) {
		return map[string]tree.Date{}, nil
	}
	return j.Dates(ctx)
}

// dated gives one of Send's files its date, if the prefix has one. Runs in any directory share a journal, so it
// knows a file by its absolute name.
func (c *Config) dated(f tree.File, dates map[string]tree.Date) (tree.File, error) {
	if !tree.HasDate(c.Prefix) {
		return f, nil
	}
	name, err := filepath.Abs(f.Local())
	return f.Dated(c.Prefix, name, dates[name]), err
}
