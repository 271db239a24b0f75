package storage

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sync/singleflight"
)

// AtomicCompleter is a Target for which a Complete that succeeds has published the file,
// even if a consumer has taken it by the time of the next Stat.
type AtomicCompleter interface{ CompletesAtomically() }

// directoryTarget publishes in a directory. Its draft is a hidden file, which is
// revoked by removing it and published by renaming it.
type directoryTarget struct {
	*Directory
	Multipart                    // noUploads, unless this process is the directory's only writer
	probes    singleflight.Group // so that a hung mount ties up one thread only
}

func (*directoryTarget) Name() string       { return "the directory" }
func (t *directoryTarget) TakesParts() bool { return t.Multipart != noUploads{} }

// CompletesAtomically implements AtomicCompleter.
func (*directoryTarget) CompletesAtomically() {}

func (t *directoryTarget) Probe(ctx context.Context, within time.Duration) error {
	return t.probe(ctx, within, func(*os.Root) error { return nil })
}

// probe checks that the directory is there, and that a write to it returns: a frozen file
// system still answers reads. It does not sync, which would take long on a disk that is only busy.
func (t *directoryTarget) probe(ctx context.Context, within time.Duration, also func(*os.Root) error) error {
	touch := func() (any, error) {
		root, err := t.enter()
		if err != nil {
			return nil, err
		}
		defer root.Close()
		_ = root.Chtimes(markerFile, time.Time{}, time.Now()) // a refusal is an answer too
		return nil, also(root)
	}
	select {
	case result := <-t.probes.DoChan("", touch):
		return result.Err
	case <-time.After(within):
		return ErrHung
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *directoryTarget) Stat(ctx context.Context, path string) (*Object, error) {
	return t.Look(ctx, path)
}

func (t *directoryTarget) ReadRange(_ context.Context, path string, offset, size int64) (io.ReadCloser, error) {
	found, err := t.open(opOpen, path)
	if err != nil {
		return nil, err
	}
	return section(found.file, offset, size), nil
}

// Begin checks the path at once. That holds until the rename, since any later lease
// revokes this draft before it writes.
func (t *directoryTarget) Begin(ctx context.Context, lease Lease, w Write) (Draft, error) {
	if w.Replace == nil {
		if object, err := t.Stat(ctx, w.Path); err != nil {
			return nil, err
		} else if object != nil {
			return nil, &Error{Op: opWrite, Kind: Changed, Err: fs.ErrExist}
		}
	}
	return t.Directory.Begin(ctx, lease, w)
}

// section returns a range of a file, and closes the file when it is closed.
func section(file *os.File, offset, size int64) io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, offset, size), file}
}

// noUploads is Multipart for a Target that takes no parts. The ledger may still
// name an upload in the bucket that was the destination before.
type noUploads struct{}

var errNoUploads = &Error{Op: "use an upload", Kind: NoUpload, Err: errors.ErrUnsupported}

func (noUploads) Parts(context.Context, Upload) ([]Part, error)          { return nil, errNoUploads }
func (noUploads) Complete(context.Context, Upload, []Part, uint64) error { return errNoUploads }
func (noUploads) Abort(context.Context, Upload) error                    { return nil }
func (noUploads) Uploads(context.Context, string) ([]Upload, error)      { return nil, nil }

func (noUploads) PutPart(context.Context, Upload, int32, Content) (string, error) {
	return "", errNoUploads
}

func (noUploads) CreateUpload(context.Context, File) (string, error) {
	return "", &Error{Op: "create upload", Kind: Refused, Err: errors.ErrUnsupported}
}
