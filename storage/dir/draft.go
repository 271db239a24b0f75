package dir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"sync"

	"chunkline/source/chunk"
	"chunkline/storage"
)

const opWrite = "write the file"

type draft struct {
	*batch
	file *os.File
	name string
	want storage.Write
	sum  chunk.Sum // of what has been appended
	// hidden is the folder of the draft, and target that of its path. Either is nil unless it is open.
	hidden, target *folder
	// upload is set for the data of an upload, which outlasts a failure to publish it.
	upload bool
	// spoilt is set once an Append has failed.
	spoilt bool
	// published is set once the draft has left its name, and closed once it has left its batch.
	published, closed bool
	// obsolete are the sidecars of the file that this one replaces.
	obsolete []string
}

// Begin creates the draft that a lease may publish. It checks the path at once. No other
// worker changes that before the rename, since any later lease revokes this draft before it writes.
func (d *Directory) Begin(ctx context.Context, lease storage.Lease, w storage.Write) (storage.Draft, error) {
	if err := checkFile(w.File); err != nil {
		return nil, err
	}
	open := d.join
	if w.Size > storage.SmallFile { // it would keep the folders of other files open for as long as it takes
		open = d.newBatch
	}
	b, err := open()
	if err != nil {
		return nil, err
	}
	t := &draft{batch: b, name: draftFile(storage.DraftName{Key: storage.PathKey(w.Path), Lease: lease}), want: w}
	if err := t.create(ctx); err != nil {
		t.Close()
		return nil, err
	}
	if w.Size > storage.SmallFile {
		t.hidden, t.target = nil, nil
		b.closeFolders()
	}
	return t, nil
}

// create finds out what it can before the first byte is copied.
func (t *draft) create(ctx context.Context) error {
	near, err := t.above(t.want.Name())
	if err == nil {
		if !isLocked(near, t.want.File) {
			t.target = near
		}
		if _, err = near.root.Lstat(path.Base(t.want.Name())); err == nil {
			if err := t.checkOccupant(ctx); err != nil {
				return err
			}
		}
	}
	if unlessAbsent(err) != nil {
		return ofPath(opWrite, err)
	}
	if t.hidden, err = t.makeOwn(parentOf(t.name)); err != nil {
		return unavailable(opWrite, err)
	}
	if t.file, err = t.createHidden(t.hidden, t.name, t.want.File, near); err != nil {
		return err
	}
	if err := reserve(t.root, t.file, t.want); err != nil {
		return ofPath(opWrite, err)
	}
	return nil
}

// checkOccupant fails unless what is at the path can be replaced.
func (t *draft) checkOccupant(ctx context.Context) error {
	name := t.want.Name()
	if t.want.Replace == nil {
		if object, err := t.dir.Stat(ctx, name); err != nil {
			return err
		} else if object != nil {
			return &storage.Error{Op: opWrite, Kind: storage.Changed, Err: fs.ErrExist}
		}
	}
	if _, err := inspect(t.root, name); unlessAbsent(err) != nil {
		return ofPath(opWrite, err)
	}
	if err := checkReplaceable(t.root, name); err != nil {
		return unavailable(opWrite, err)
	}
	return nil
}

func (t *draft) Append(ctx context.Context, content storage.Content) error {
	if err := writeChecked(ctx, t.file, t.sum.Size, content, new(sync.Mutex)); err != nil {
		t.spoilt = true
		return ofPath(opWrite, err)
	}
	t.sum.Add(content.CRC, content.Size)
	return nil
}

func (t *draft) Publish(ctx context.Context) error {
	if w := t.want; t.sum.Size != w.Size || t.sum.CRC != w.CRC {
		return &storage.Error{Op: opWrite, Kind: storage.Refused, Err: fmt.Errorf("its %d bytes are not the %d whose CRC was announced", t.sum.Size, w.Size)}
	}
	if err := t.openFolders(); err != nil {
		return err
	}
	if err := errors.Join(t.seal(), ctx.Err()); errors.Is(err, errExposed) {
		return ofPath(opWrite, err)
	} else if err != nil {
		return unavailable(opWrite, err)
	}
	err := t.rename(ctx)
	if errors.Is(err, fs.ErrNotExist) { // a consumer may have removed an empty folder
		err = t.rename(ctx)
	}
	switch {
	case errors.As(err, new(renameError)) && !t.unpublished():
		return &storage.Error{Op: opWrite, Kind: storage.Unknown, Err: err}
	case errors.Is(err, errNotExpected):
		return &storage.Error{Op: opWrite, Kind: storage.Changed, Err: err}
	case err != nil:
		return ofPath(opWrite, err)
	}
	if t.published = true; t.target != nil {
		err = t.syncFolder(t.target)
	} else {
		err = t.syncAbove(t.want.Name())
	}
	if unlessAbsent(err) != nil { // a consumer may already have taken the file, and its folder
		return &storage.Error{Op: opWrite, Kind: storage.Unknown, Err: err}
	}
	for _, name := range t.obsolete {
		_ = t.root.Remove(name) // else it is pruned later
	}
	return nil
}

// openFolders opens the two folders of the rename, and creates the second if need be.
func (t *draft) openFolders() (err error) {
	if t.hidden == nil {
		if t.hidden, err = t.reach(parentOf(t.name), walk{}); errors.Is(err, fs.ErrNotExist) { // the draft is as gone as a revoked one
			return &storage.Error{Op: opWrite, Kind: storage.Unknown, Err: err}
		} else if err != nil {
			return unavailable(opWrite, err)
		}
	}
	if t.target == nil {
		if t.target, err = t.makeAbove(t.want.File); err != nil {
			return ofPath(opWrite, err)
		}
	}
	return nil
}

// rename puts the draft at its path. Afterwards t.target is the folder that has got it, or nil.
func (t *draft) rename(ctx context.Context) error {
	name, target, err := t.want.Name(), t.target, errors.ErrUnsupported
	t.volume.naming.Lock()
	inPlace := target != nil && t.inPlace(target) // it may have been moved since it was opened
	if inPlace && t.want.Replace == nil {
		err = renameBetween(t.hidden.file, path.Base(t.name), target.file, path.Base(name))
	}
	t.volume.naming.Unlock()
	if err == nil {
		return nil
	}
	if t.target = nil; !errors.Is(err, fs.ErrExist) && !errors.Is(err, errors.ErrUnsupported) {
		return renameError{err}
	}
	if !inPlace {
		if _, err := t.makeAbove(t.want.File); err != nil {
			return err
		}
	}
	return t.dir.place(ctx, t.root, t.name, name, t.mayReplace)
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

func (t *draft) Close() {
	if t.file != nil && !t.published {
		t.file.Close()
		_ = t.root.Remove(t.name) // else the next holder does, or the sweep
	}
	if !t.closed {
		t.closed = true
		t.leave()
	}
}
