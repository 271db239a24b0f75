// Package dir is the store in a directory, on a local or a shared file system.
package dir

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	mathrand "math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// A directory keeps its own things under the one name that no file may have.
const (
	ownFolder   = chunk.Reserved
	markerFile  = ownFolder + "/id"
	draftFolder = ownFolder + "/drafts"
)

const opReach = "reach the directory"

// Directory is a store on a file system that all workers share. A file
// is written as a Draft, and renamed into place.
//
// It holds nothing open while no call is under way, so it follows a file system that is
// mounted again. Calls that overlap share their work: see batch.go and volume.go.
type Directory struct {
	// Warn, if set, is told once that the file system does not keep files' modes or times.
	Warn   func(error)
	warned sync.Once

	path   string // absolute, as this system writes it
	id     string // what the marker must say; empty before Setup
	naming naming // known after Setup
	// since is when the marker was written, by the file system's clock. It is known after Setup.
	since time.Time
	// batchSize is for storage.Batcher. It is known after Setup.
	batchSize int

	current atomic.Pointer[batch]
	volume  atomic.Pointer[volume]

	uploads   uploads
	checksums checksums
	// nextShard is where the pruning of sidecars goes on.
	nextShard int
}

// Open takes a URL that ParseURL reads. It does not touch the file system.
func Open(url string) (*Directory, error) {
	name, err := ParseURL(url)
	if err != nil {
		return nil, err
	}
	return &Directory{path: name, uploads: uploads{open: map[string]*openUpload{}}, nextShard: mathrand.IntN(sidecarShards)}, nil
}

func (d *Directory) String() string { return URL(d.path) }

// ID tells this directory from any other at the same path.
func (d *Directory) ID() string { return d.id }

// Identify has nothing to do. Setup has marked the directory, and the ledger refuses one with another ID.
func (d *Directory) Identify(context.Context, string) error { return nil }

func (d *Directory) MaxPath() int          { return chunk.MaxPath }
func (d *Directory) StagingFolder() string { return stagingFolder }

// Setup readies the directory for writing, and gives it a random ID if it has none. The directory
// itself must exist. From then on d works only for as long as it finds that ID at its path.
//
// Setup gives up when ctx ends, though its calls into a hung mount cannot be cancelled.
func (d *Directory) Setup(ctx context.Context) (permanent bool, err error) {
	marked, done := &Directory{path: d.path, id: d.id}, make(chan error, 1)
	go func() { done <- marked.mark() }()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		d.id, d.naming, d.since, d.batchSize = marked.id, marked.naming, marked.since, marked.batchSize
		return false, nil
	}
	outages := append([]error{syscall.EIO, syscall.ESTALE, syscall.ETIMEDOUT, syscall.ENOTCONN}, systemOutages...)
	return !storage.Full(err) && !slices.ContainsFunc(outages, func(outage error) bool { return errors.Is(err, outage) }), err
}

func (d *Directory) mark() error { return d.within("prepare "+d.String(), d.markRoot) }

func (d *Directory) markRoot(root *os.Root) (err error) {
	if err := makePrivate(root, draftFolder+"/_"); err != nil {
		return err
	}
	for _, folder := range []string{draftFolder, uploadFolder, stagingFolder, sidecarFolder, storage.VersionsFolder} {
		if err := restrict(root, folder); err != nil {
			return err
		}
	}
	trial := ownFolder + "/trial-" + rand.Text()
	failure := writeMarker(root, trial)
	defer root.Remove(trial) //nolint:errcheck // it is gone, or a few bytes in a hidden folder
	d.naming, d.batchSize = namingOf(root, trial), batchSizeOn(root)
	if failure == nil {
		// A link fails if the name is taken, so of workers that start together one wins. Many
		// SMB mounts have no links. There, one that loses may see the marker before its text.
		if failure = root.Link(trial, markerFile); unsupported(failure) || errors.Is(failure, syscall.EPERM) {
			failure = writeMarker(root, markerFile)
		}
		if failure == nil {
			failure = errors.Join(syncFolder(root, ownFolder), syncFolder(root, "."))
			syncNamesAbove(d.path)
		}
	}
	if info, err := root.Lstat(markerFile); err == nil {
		d.since = info.ModTime()
	}
	d.id, err = readMarker(root)
	switch {
	// A full disk must not keep out the worker that would remove a dead one's drafts.
	case failure == nil, errors.Is(failure, fs.ErrExist), storage.Full(failure) && err == nil:
		return err
	}
	return failure
}

// syncNamesAbove makes a directory's own name durable, and those of all above it, since they may be new.
// One that cannot be synced is not this user's, and so is taken for an old one.
func syncNamesAbove(name string) {
	for ; name != filepath.Dir(name); name = filepath.Dir(name) {
		_ = SyncNames(filepath.Dir(name))
	}
}

// SyncNames makes the names in any directory durable.
func SyncNames(name string) error {
	root, err := os.OpenRoot(name)
	if err != nil {
		return err
	}
	defer root.Close()
	return syncFolder(root, ".")
}

func writeMarker(root *os.Root, name string) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.WriteString(strings.ToLower(rand.Text()) + "\n"); err != nil {
		return err
	}
	return file.Sync()
}

func readMarker(root *os.Root) (string, error) {
	file, _, err := openRegular(root, markerFile)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var id string
	if _, err := fmt.Fscanf(bufio.NewReaderSize(file, 128), "%64s", &id); err != nil || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz234567") != "" {
		return "", fmt.Errorf("%s is damaged", markerFile)
	}
	return id, nil
}

// enter opens the directory, if it is still the one that was marked.
func (d *Directory) enter() (*os.Root, error) {
	root, err := os.OpenRoot(d.path)
	if err != nil {
		return nil, unavailable(opReach, err)
	}
	if d.id == "" {
		return root, nil
	}
	id, err := readMarker(root)
	if errors.Is(err, fs.ErrNotExist) || err == nil && id != d.id {
		err = fmt.Errorf("%s is no longer the directory that this worker began with: %s is gone or differs; is its file system mounted?", d.path, markerFile)
	}
	if err != nil {
		root.Close()
		return nil, unavailable(opReach, err)
	}
	return root, nil
}

// within runs an operation in the directory. A failure to which that gives no kind is Unavailable.
func (d *Directory) within(op string, run func(*os.Root) error) error {
	root, err := d.enter()
	if err != nil {
		return err
	}
	defer root.Close()
	if err = run(root); err != nil && !errors.As(err, new(*storage.Error)) {
		return unavailable(op, err)
	}
	return err
}

// Probe checks that the directory is there.
func (d *Directory) Probe(context.Context) error {
	return d.within(opReach, func(*os.Root) error { return nil })
}

// Reset removes uploads and segments, which a new ledger would never learn of.
func (d *Directory) Reset() error {
	return d.within("remove unfinished files", func(root *os.Root) error {
		return errors.Join(root.RemoveAll(uploadFolder), root.RemoveAll(stagingFolder))
	})
}

// list returns the names, in one of chunkline's own folders, that have the prefix.
func (d *Directory) list(op, folder, prefix string) (names []string, err error) {
	err = d.within(op, func(root *os.Root) error {
		files, err := listFolder(root, folder, prefix)
		for _, file := range files {
			names = append(names, path.Base(file))
		}
		return err
	})
	return names, err
}
