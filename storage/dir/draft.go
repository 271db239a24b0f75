package dir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

const opWrite = "write the file"

type draft struct {
	dir  *Directory
	root *os.Root
	file *os.File
	name string
	want storage.Write
	sum  chunk.Sum // of what has been appended
	// upload is set for the data of an upload, which outlasts a failure to publish it.
	upload bool
	// obsolete are the sidecars of the file that this one replaces.
	obsolete []string
}

// Begin creates the draft that a lease may publish. It checks the path at once. No other
// worker changes that before the rename, since any later lease revokes this draft before it writes.
func (d *Directory) Begin(ctx context.Context, lease storage.Lease, w storage.Write) (storage.Draft, error) {
	if err := checkFile(w.File); err != nil {
		return nil, err
	}
	if w.Replace == nil {
		if object, err := d.Stat(ctx, w.Name()); err != nil {
			return nil, err
		} else if object != nil {
			return nil, &storage.Error{Op: opWrite, Kind: storage.Changed, Err: fs.ErrExist}
		}
	}
	root, err := d.enter()
	if err != nil {
		return nil, err
	}
	t := &draft{dir: d, root: root, name: draftFile(storage.DraftName{Key: storage.PathKey(w.Path), Lease: lease}), want: w}
	if err := t.create(); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// create finds out what it can before the first byte is copied.
func (t *draft) create() (err error) {
	if _, err := inspect(t.root, t.want.Name()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return ofPath(opWrite, err)
	}
	if t.file, err = t.dir.createHidden(t.root, t.name, t.want.File); err != nil {
		return err
	}
	if err := reserve(t.root, t.file, t.want); err != nil {
		return ofPath(opWrite, err)
	}
	return nil
}

func (t *draft) Append(ctx context.Context, content storage.Content) error {
	if err := writeChecked(ctx, t.file, t.sum.Size, content, new(sync.Mutex)); err != nil {
		return ofPath(opWrite, err)
	}
	t.sum.Add(content.CRC, content.Size)
	return nil
}

func (t *draft) Publish(ctx context.Context) error {
	if w := t.want; t.sum.Size != w.Size || t.sum.CRC != w.CRC {
		return &storage.Error{Op: opWrite, Kind: storage.Refused, Err: fmt.Errorf("its %d bytes are not the %d whose CRC was announced", t.sum.Size, w.Size)}
	}
	if err := t.dir.makeParents(t.root, t.want.File); err != nil {
		return ofPath(opWrite, err)
	}
	if err := errors.Join(t.seal(), ctx.Err()); errors.Is(err, errExposed) {
		return ofPath(opWrite, err)
	} else if err != nil {
		return unavailable(opWrite, err)
	}
	// A consumer may have removed an empty folder during the sync.
	err := t.dir.place(ctx, t.root, t.name, t.want.Name(), t.mayReplace)
	if errors.Is(err, fs.ErrNotExist) && t.dir.makeParents(t.root, t.want.File) == nil {
		err = t.dir.place(ctx, t.root, t.name, t.want.Name(), t.mayReplace)
	}
	switch {
	case errors.As(err, new(renameError)) && !t.unpublished():
		return &storage.Error{Op: opWrite, Kind: storage.Unknown, Err: err}
	case errors.Is(err, errNotExpected):
		return &storage.Error{Op: opWrite, Kind: storage.Changed, Err: err}
	case err != nil:
		return ofPath(opWrite, err)
	}
	// A consumer may already have taken the file, and its folder.
	if err := syncFolder(t.root, path.Dir(t.want.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return &storage.Error{Op: opWrite, Kind: storage.Unknown, Err: err}
	}
	for _, name := range t.obsolete {
		_ = t.root.Remove(name) // else it is pruned later
	}
	return nil
}

var errNotExpected = errors.New("the path does not hold what the write was to replace")

// mayReplace fails if someone has written or changed the file at the path while the draft was
// being filled, since that file has not been kept.
func (t *draft) mayReplace(info fs.FileInfo) error {
	if old := t.want.Replace; old != nil && (old.ETag == "" || old.ETag == etagOf(info)) {
		return nil
	}
	if _, err := t.root.Lstat(t.name); err != nil {
		return renameError{err} // the draft was revoked
	}
	return errNotExpected
}

// unpublished reports whether a rename that failed took no effect, which over a network it may
// have. A draft proves that by being there to be removed. An upload has one writer, and stays
// known to the ledger until it is aborted, so it is enough that its data is still there.
func (t *draft) unpublished() bool {
	if t.upload {
		_, err := t.root.Lstat(t.name)
		return err == nil
	}
	return t.root.Remove(t.name) == nil
}

// seal gives the draft all that the published file has, and makes it durable.
func (t *draft) seal() error {
	w := t.want
	var lacks []string
	info, err := t.file.Stat()
	if err == nil && info.Size() != w.Size { // a failed Append had too much
		err = t.file.Truncate(w.Size)
	}
	if err == nil && !w.ModTime.IsZero() {
		if err = t.root.Chtimes(t.name, time.Time{}, settable(w.ModTime)); declined(err) {
			// Until the data is flushed, a network mount may still move the time that is recorded below.
			lacks, err = append(lacks, "modification times"), t.file.Sync()
		}
	}
	if err == nil {
		info, err = t.file.Stat()
	}
	if err == nil {
		err = t.recordGeneration(info)
	}
	if err == nil && w.Mode != nil {
		var kept bool
		if kept, err = t.setMode(info.Mode()); !kept {
			lacks = append(lacks, "permissions")
		}
	}
	if err == nil {
		err = t.file.Sync()
	}
	if d := t.dir; err == nil && lacks != nil && d.Warn != nil {
		d.warned.Do(func() {
			d.Warn(fmt.Errorf("files arrive without their %s, which this file system does not let this user set", strings.Join(lacks, " and ")))
		})
	}
	return errors.Join(err, t.file.Close())
}

// setMode reports whether the file has its mode. It fails if the file is left open to more readers instead.
func (t *draft) setMode(before fs.FileMode) (kept bool, err error) {
	// Never setuid, setgid or sticky. The owner must be able to read the attribute.
	mode := t.want.Mode.Perm()&aclLimit(t.root, t.want.Name()) | 0o400
	if before == mode {
		return true, nil
	}
	if err := unlessDeclined(t.file.Chmod(mode)); err != nil {
		return false, err
	}
	info, err := t.file.Stat() // some mounts accept a chmod and ignore it
	if err != nil || info.Mode() == mode || !hasModes {
		return true, err
	}
	return false, checkReaders(t.root, t.want.Name(), info.Mode(), t.want.File)
}

func (t *draft) recordGeneration(info fs.FileInfo) (err error) {
	w := t.want
	a := generationAttribute{
		Format: directoryFormat, Created: w.Created.UTC(), ID: w.ID, CRC: chunk.FormatCRC(w.CRC), Path: storage.PathKey(w.Path),
		Modified: info.ModTime().UnixNano(), Length: &w.Size, Lineage: w.Lineage,
	}
	if err = a.write(t.file); declined(err) {
		t.obsolete, err = (&sidecar{a, w.Name(), t.name, inode(info), w.Size}).write(t.root)
	}
	return err
}

// settable returns the nearest time that does not overflow on its way to the file system.
func settable(t time.Time) time.Time {
	const limit = math.MaxInt64/int64(time.Second) - 1
	return time.Unix(min(max(t.Unix(), -limit), limit), int64(t.Nanosecond()))
}

func (t *draft) Close() {
	if t.file != nil {
		t.file.Close()
		_ = t.root.Remove(t.name) // else the next holder does, or the sweep
	}
	t.root.Close()
}
