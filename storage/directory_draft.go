package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"time"

	"github.com/minio/crc64nvme"

	"chunkline/source/chunk"
)

const opWrite = "write the file"

// Draft is a write that has begun and is not yet committed. No consumer sees it.
type Draft interface {
	// Append adds content. After a failure the draft is as it was before, and
	// the same content may be tried again.
	Append(ctx context.Context, content Content) error
	// Publish commits the write: it puts the file at its path if it has the size and CRC
	// that it was begun with and has not been revoked. It may be called once.
	// Only after a failure of kind Unknown may the file be there. A revoked draft
	// fails with that kind too, since a file system cannot tell it from a lost reply.
	Publish(ctx context.Context) error
	// Close removes the draft unless it was published.
	Close()
}

type draft struct {
	root *os.Root
	file *os.File
	name string
	want Write
	sum  chunk.Sum // of what has been appended
	// obsolete are the sidecars of the file that this one replaces.
	obsolete []string
}

// Begin creates the draft that a lease may publish. It ignores w.Replace and w.Within.
func (d *Directory) Begin(_ context.Context, lease Lease, w Write) (Draft, error) {
	if err := checkName(opWrite, w.Path); err != nil {
		return nil, err
	}
	root, err := d.enter()
	if err != nil {
		return nil, err
	}
	t := &draft{root: root, name: DraftName{pathKey(w.Path), lease}.file(), want: w}
	if err := t.create(); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// create finds out what it can before the first byte is copied.
func (t *draft) create() (err error) {
	if _, err := inspect(t.root, t.want.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return ofPath(opWrite, err)
	}
	if err = makeParents(t.root, t.name); err == nil {
		t.file, err = t.root.OpenFile(t.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, draftMode(t.want.File))
	}
	if err != nil {
		return unavailable(opWrite, err)
	}
	if err := reserve(t.file, t.want.Size); err != nil {
		return ofPath(opWrite, fmt.Errorf("reserve %d bytes: %w", t.want.Size, err))
	}
	return nil
}

// draftMode keeps a file that will have permissions of its own private until then.
func draftMode(f File) fs.FileMode {
	if f.Mode != nil {
		return 0o600
	}
	return 0o666
}

func (t *draft) Append(ctx context.Context, content Content) error {
	if err := copyChecked(ctx, io.NewOffsetWriter(t.file, t.sum.Size), content); err != nil {
		return ofPath(opWrite, err)
	}
	t.sum.Add(content.CRC, content.Size)
	return nil
}

// copyChecked fails unless content has the size and the CRC that it claims.
func copyChecked(ctx context.Context, to io.Writer, content Content) error {
	crc := crc64nvme.New()
	n, err := copyUntil(ctx, io.MultiWriter(to, crc), content.Reader)
	if err == nil && (n != content.Size || crc.Sum64() != content.CRC) {
		return errors.New("the bytes are not those that were announced")
	}
	return err
}

func (t *draft) Publish(ctx context.Context) error {
	if w := t.want; t.sum.Size != w.Size || t.sum.CRC != w.CRC {
		return &Error{Op: opWrite, Kind: Refused, Err: fmt.Errorf("its %d bytes are not the %d whose CRC was announced", t.sum.Size, w.Size)}
	}
	if err := errors.Join(t.seal(), ctx.Err()); err != nil {
		return unavailable(opWrite, err)
	}
	if err := makeParents(t.root, t.want.Path); err != nil {
		return ofPath(opWrite, err)
	}
	if err := t.root.Rename(t.name, t.want.Path); err != nil {
		// Over a network a rename can happen and still report a failure. Only a
		// draft that is there to be removed proves that it did not.
		if t.root.Remove(t.name) == nil {
			return ofPath(opWrite, err)
		}
		return &Error{Op: opWrite, Kind: Unknown, Err: err}
	}
	// A consumer may already have taken the file, and its folder.
	if err := syncFolder(t.root, path.Dir(t.want.Path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return &Error{Op: opWrite, Kind: Unknown, Err: err}
	}
	for _, name := range t.obsolete {
		_ = t.root.Remove(name) // else it is pruned later
	}
	return nil
}

// seal gives the draft all that the published file has, and makes it durable.
func (t *draft) seal() error {
	w := t.want
	info, err := t.file.Stat()
	if err == nil && info.Size() != w.Size { // a failed Append had too much
		err = t.file.Truncate(w.Size)
	}
	if err == nil && !w.ModTime.IsZero() {
		err = t.root.Chtimes(t.name, time.Time{}, settable(w.ModTime))
	}
	if err == nil {
		info, err = t.file.Stat()
	}
	if err == nil {
		err = t.recordGeneration(info)
	}
	if err == nil && w.Mode != nil {
		// Never setuid, setgid or sticky. The owner must be able to read the attribute.
		err = t.file.Chmod(w.Mode.Perm() | 0o400)
	}
	if err == nil {
		err = t.file.Sync()
	}
	return errors.Join(err, t.file.Close())
}

func (t *draft) recordGeneration(info fs.FileInfo) error {
	w := t.want
	a := generationAttribute{
		Format: directoryFormat, Created: w.Created.UTC(), ID: w.ID, CRC: chunk.FormatCRC(w.CRC), Path: pathKey(w.Path), Modified: info.ModTime().UnixNano(),
	}
	err := a.write(t.file)
	if errors.Is(err, errors.ErrUnsupported) {
		t.obsolete, err = (&sidecar{a, w.Path, t.name, inode(info), w.Size}).write(t.root)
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
