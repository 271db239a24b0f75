package dir

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"chunkline/storage"
)

const opSegment = "write segment"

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
	root, err := s.enter()
	if err != nil {
		return err
	}
	defer root.Close()
	name = s.folder + "/" + name
	temporary := name + "." + rand.Text()
	if err = createSynced(root, temporary, func(file *os.File) error { return writeChecked(ctx, file, 0, content, new(sync.Mutex)) }); err == nil {
		err = root.Rename(temporary, name)
	}
	if err == nil {
		err = syncFolder(root, s.folder)
	}
	if err != nil {
		_ = root.Remove(temporary) // so that a full disk gets the space back
		return unavailable(opSegment, err)
	}
	return nil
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
	root, err := s.enter()
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range names {
		if err := unlessAbsent(root.Remove(s.folder + "/" + name)); err != nil {
			return unavailable("remove segments", err)
		}
	}
	return nil
}

func (s staging) List(_ context.Context, after string, limit int) (names []string, err error) {
	root, err := s.enter()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	files, err := listFolder(root, s.folder, "")
	if err != nil {
		return nil, unavailable("list segments", err)
	}
	for _, file := range files {
		if name := path.Base(file); name > after {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names[:min(len(names), limit)], nil
}
