package main

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
)

// destination is a bucket or a directory, and what its reader has seen there.
type destination struct {
	name string
	dir  string // empty for the bucket
	// files is set where nothing breaks a read, and no version may be written twice.
	files *fileIdentities
	*checker
}

func (r *run) fetch(ctx context.Context, d *destination, path string) ([]byte, error) {
	if d.files != nil {
		return d.files.read(filepath.Join(d.dir, path))
	}
	return r.Read(ctx, path)
}

// list returns the paths of the files in a folder.
func (r *run) list(ctx context.Context, d *destination, folder string) ([]string, error) {
	if d.dir == "" {
		return r.Keys(ctx, folder+"/")
	}
	return fs.Glob(os.DirFS(d.dir), folder+"/*")
}

// next numbers the version of path that is about to be written, and tells every reader of it.
func (r *run) next(path string) (n uint64) {
	for _, d := range r.destinations {
		n = d.next(path)
	}
	return n
}
