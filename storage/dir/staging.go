package dir

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"chunkline/storage"
)

// stagingFolder is where segments are staged within a destination that is a directory.
const stagingFolder = ownFolder + "/staging"

// staging keeps each segment as a file.
type staging struct {
	*target
	folder string
}

func (d *Directory) Staging(folder string) storage.Staging {
	return staging{&target{Directory: d}, folder}
}

// Probe fails with ErrHung if the file system does not answer. It also closes the
// folder to other users, since only a worker that has joined knows which folder is its cluster's.
func (s staging) Probe(ctx context.Context) error {
	return s.probe(ctx, 15*time.Second, func(root *os.Root) error { return restrict(root, s.folder) })
}

// Put renames the segment into place, so that a repeat cannot cut short one that has been
// reported. The temporary name begins with the segment's, so the sweep removes what a crash leaves.
func (s staging) Put(ctx context.Context, name string, content storage.Content) error {
	name = s.folder + "/" + name
	temporary := name + "." + rand.Text()
	return s.within("write segment", func(root *os.Root) error {
		if err := createSynced(root, temporary, func(file *os.File) error { return writeChecked(ctx, file, 0, content, new(sync.Mutex)) }); err != nil {
			return err
		}
		if err := root.Rename(temporary, name); err != nil {
			_ = root.Remove(temporary) // so that a full disk gets the space back
			return err
		}
		return syncFolder(root, s.folder)
	})
}

func (s staging) Read(_ context.Context, name string, offset, size int64) (io.ReadCloser, error) {
	root, err := s.enter()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, info, err := openRegular(root, s.folder+"/"+name)
	if err == nil && offset >= info.Size() {
		file.Close()
		err = fmt.Errorf("%q ends before byte %d: %w", name, offset, fs.ErrNotExist)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &storage.Error{Op: "read segment", Kind: storage.Missing, Err: err}
	} else if err != nil {
		return nil, unavailable("read segment", err)
	}
	return section(file, offset, size), nil
}

func (s staging) Remove(_ context.Context, names []string) error {
	return s.within("remove segments", func(root *os.Root) error {
		for _, name := range names {
			if err := unlessAbsent(root.Remove(s.folder + "/" + name)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s staging) List(_ context.Context, after string, limit int) ([]string, error) {
	names, err := s.list("list segments", s.folder, "")
	names = slices.DeleteFunc(names, func(name string) bool { return name <= after })
	slices.Sort(names)
	return names[:min(len(names), limit)], err
}
