package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"

	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
)

// find yields the files that names stand for, with an error for those that
// cannot be sent. Names that cannot be found come first, so that a mistake shows before anything is sent.
func (c *Config) find(ctx context.Context, names []string, state fs.FileInfo, dates dater) iter.Seq2[tree.File, error] {
	return func(yield func(tree.File, error) bool) {
		taken := map[string]string{} // local names by path; within one name, paths cannot clash
		for _, name := range missingFirst(names) {
			for f, err := range c.expand(name, ".", state) {
				if err == nil {
					f, err = dates.dateForSend(ctx, f)
				}
				if err == nil && len(names) > 1 {
					switch other, clash := taken[f.Path]; {
					case other == f.Local():
						continue
					case clash:
						err = fmt.Errorf("its path %q is already that of %s", f.Path, other)
					default:
						taken[f.Path] = f.Local()
					}
				}
				if ctx.Err() != nil || !yield(f, err) {
					return
				}
			}
		}
	}
}

func missingFirst(names []string) []string {
	var missing, found []string
	for _, name := range names {
		if _, err := os.Stat(name); err != nil {
			missing = append(missing, name)
		} else {
			found = append(found, name)
		}
	}
	return append(missing, found...)
}

// expand yields the files that name stands for in the directory dir and below, which is "." for all of them. It
// follows name if it is a link, since the user chose it.
func (c *Config) expand(name, dir string, state fs.FileInfo) iter.Seq2[tree.File, error] {
	return func(yield func(tree.File, error) bool) {
		info, err := os.Stat(name)
		switch {
		case dir != "." && (err != nil || !info.IsDir()):
		case err != nil:
			yield(tree.File{Name: name}, tree.Cause(err))
		case info.IsDir():
			files := c.treeAt(name)
			files.State = state
			files.Walk(dir, nil)(yield)
		default:
			yield(tree.Named(name, c.Prefix, info))
		}
	}
}

// withoutLinks leaves out and counts the symbolic links, if SkipLinks is set.
func (c *Config) withoutLinks(files iter.Seq2[tree.File, error], tally *results) iter.Seq2[tree.File, error] {
	return func(yield func(tree.File, error) bool) {
		for f, err := range files {
			if c.SkipLinks && errors.Is(err, tree.ErrSymlink) {
				tally.links, tally.firstLink = tally.links+1, cmp.Or(tally.firstLink, f.Local())
			} else if !yield(f, err) {
				return
			}
		}
	}
}

// batches groups the files that can be sent, and reports the others. With Halt it stops at the first that cannot.
func (c *Config) batches(files iter.Seq2[tree.File, error], report func(transfer.Outcome)) iter.Seq[tree.Batch] {
	return func(yield func(tree.Batch) bool) {
		var batch tree.Batch
		for f, err := range files {
			if err != nil {
				report(transfer.Outcome{File: f, Err: err})
				if c.OnError == Halt {
					return
				}
				continue
			}
			if batch.Add(f); batch.Full() {
				if !yield(batch) {
					return
				}
				batch = tree.Batch{}
			}
		}
		if len(batch.Files) > 0 {
			yield(batch)
		}
	}
}

func totalSize(files iter.Seq2[tree.File, error]) (total int64) {
	for f, err := range files {
		if err == nil {
			total += f.Version.Size
		}
	}
	return total
}
