package dir

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sync/singleflight"

	"chunkline/storage"
)

// target publishes in a directory. Its draft is a hidden file, which is
// revoked by removing it and published by renaming it.
type target struct {
	*Directory
	// soleWriter is set if no other process writes to the directory, which can then take parts.
	soleWriter bool
	probes     singleflight.Group // so that a hung mount ties up one thread only
}

func (d *Directory) Target(soleWriter bool) storage.Target {
	return &target{Directory: d, soleWriter: soleWriter}
}

func (*target) Name() string       { return "the directory" }
func (d *target) BatchSize() int   { return d.batchSize }
func (d *target) TakesParts() bool { return d.soleWriter }
func (d *target) DropsParts() bool { return false }

func (d *target) Probe(ctx context.Context, within time.Duration) error {
	return d.probe(ctx, within, func(*os.Root) error { return nil })
}

// probe checks that the directory is there, and that a write to it returns: a frozen file
// system still answers reads. It does not sync, which would take long on a disk that is only busy.
func (d *target) probe(ctx context.Context, within time.Duration, also func(*os.Root) error) error {
	touch := func() (any, error) {
		return nil, d.within(opReach, func(root *os.Root) error {
			_ = root.Chtimes(ownFolder, time.Time{}, time.Now()) // a refusal is an answer too
			return also(root)
		})
	}
	select {
	case result := <-d.probes.DoChan("", touch):
		return result.Err
	case <-time.After(within):
		return storage.ErrHung
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *target) ReadRange(_ context.Context, path string, offset, size int64) (io.ReadCloser, error) {
	found, err := d.open(path)
	if errors.Is(err, errIrregular) { // Stat finds it, so it is not missing
		return nil, &storage.Error{Op: opOpen, Kind: storage.Refused, Err: errIrregular}
	} else if err != nil {
		return nil, err
	}
	return section(found.file, offset, size), nil
}

// section returns a range of a file, and closes the file when it is closed.
func section(file *os.File, offset, size int64) io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, offset, size), file}
}
