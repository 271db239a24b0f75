package dir

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// seal gives the draft all that the published file has, and makes it durable.
func (t *draft) seal() error {
	w := t.want
	var lacks []string
	var info fs.FileInfo
	var err error
	if t.upload || t.spoilt { // it may be too long
		if info, err = t.file.Stat(); err == nil && info.Size() != w.Size {
			err = t.file.Truncate(w.Size)
		}
	}
	if err == nil && !w.ModTime.IsZero() {
		if err = t.hidden.root.Chtimes(path.Base(t.name), time.Time{}, settable(w.ModTime)); declined(err) {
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
	if err == nil && w.Size <= storage.SmallFile {
		err = t.syncFile(t.file)
	} else if err == nil { // which takes too long for small files to wait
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
	mode := t.want.Mode.Perm()&t.target.modeLimit() | 0o400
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
