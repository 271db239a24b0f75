package dir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

const (
	opStatFile = "stat the file"
	opOpen     = "open the file"
)

// Open implements Published. The object's CRC is the one that it was published with.
func (d *Directory) Open(_ context.Context, name string) (*storage.Object, io.ReadCloser, error) {
	found, err := d.open(name)
	if err != nil {
		return nil, nil, err
	}
	return found.Object, found.file, nil
}

func (d *Directory) open(name string) (*publishedFile, error) {
	root, err := d.enter()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return openPublished(root, opOpen, name)
}

// Stat returns what is at a path, or nil. A link, a FIFO or the like is an object of no generation.
func (d *Directory) Stat(ctx context.Context, name string) (*storage.Object, error) {
	b, err := d.join()
	if err != nil {
		return nil, err
	}
	defer b.leave()
	found, err := d.examine(ctx, b.root, name)
	if found == nil {
		return nil, err
	}
	defer found.close()
	if found.Generation == nil {
		return found.Object, nil
	}
	// This stat may count as the file's publication, and its writer may have
	// died between the rename and the sync.
	if err := b.syncAbove(name); err != nil {
		return nil, ofPath(opStatFile, err)
	}
	return found.Object, nil
}

// examine finds out all that can be known of what is at name, and returns nil if nothing is.
// It reads a file only if its size is that of its generation and its time is not.
func (d *Directory) examine(ctx context.Context, root *os.Root, name string) (*publishedFile, error) {
	found, err := openPublished(root, opStatFile, name)
	switch {
	case errors.Is(err, errIrregular):
		info, err := root.Lstat(name)
		if err != nil {
			return nil, unavailable(opStatFile, err)
		}
		found = describe(nil, info)
	case storage.KindOf(err) == storage.Missing:
		return nil, nil
	case err != nil:
		return nil, err
	default:
		if err := found.compare(ctx, root, name, &d.checksums); err != nil {
			found.close()
			return nil, unavailable(opStatFile, err)
		}
	}
	// A time in the future was set by hand, and would keep out every generation until then.
	const clockSkew = time.Minute
	if (found.Altered || found.Generation == nil && found.Modified.After(d.since)) && time.Until(found.Modified) < clockSkew {
		found.Edited = found.Modified
	}
	return found, nil
}

type publishedFile struct {
	*storage.Object
	file   *os.File // nil for a link, a FIFO or the like
	info   fs.FileInfo
	record *generationAttribute // nil if it is no generation
}

func describe(file *os.File, info fs.FileInfo) *publishedFile {
	return &publishedFile{Object: &storage.Object{Size: info.Size(), Modified: info.ModTime(), ETag: etagOf(info)}, file: file, info: info}
}

// etagOf leaves out the time of the last change of status, which a chmod or a hard link moves too.
func etagOf(info fs.FileInfo) string {
	return fmt.Sprintf("%x-%x-%x", inode(info), info.Size(), info.ModTime().UnixNano())
}

func (f *publishedFile) close() {
	if f.file != nil {
		f.file.Close()
	}
}

// identify makes the file the generation that a records.
func (f *publishedFile) identify(a *generationAttribute, name string) {
	f.record, f.Generation, f.Lineage, f.Kept = a, new(a.generation(name)), a.Lineage, a.Path != storage.PathKey(name)
	if crc, err := strconv.ParseUint(a.CRC, 16, 64); err == nil {
		f.CRC = &crc
	}
}

func (f *publishedFile) checksum(ctx context.Context) (string, error) {
	sum, err := storage.Copy(ctx, io.Discard, io.NewSectionReader(f.file, 0, f.Size))
	return chunk.FormatCRC(sum.CRC), err
}

// compare finds out whether the file still has its generation's bytes.
func (f *publishedFile) compare(ctx context.Context, root *os.Root, name string, known *checksums) error {
	switch a := f.record; {
	case a == nil:
		return f.identifyByChecksum(ctx, root, name, known)
	case a.Length != nil && *a.Length != f.Size:
		f.Altered = true
	case a.Modified != f.Modified.UnixNano():
		crc, err := known.of(ctx, name, f)
		if err != nil {
			return err
		}
		f.Altered = crc != a.CRC
	}
	if f.Altered {
		f.CRC = nil
	}
	return nil
}

// identifyByChecksum finds the generation of a file whose inode number or time is not its sidecar's.
// One with other bytes is no generation, because its inode number may have been a revoked draft's.
// It still gets the sidecar's lineage, which can only have it kept for longer.
func (f *publishedFile) identifyByChecksum(ctx context.Context, root *os.Root, name string, known *checksums) error {
	a, err := readSidecar(root, name, func(s *sidecar) bool { return s.Size == f.Size || s.Inode == inode(f.info) })
	if a == nil {
		return err
	}
	f.Lineage = a.Lineage
	if a, err := readSidecar(root, name, func(s *sidecar) bool { return s.Size == f.Size }); a == nil {
		return err
	}
	crc, err := known.of(ctx, name, f)
	if err != nil {
		return err
	}
	if a, err = readSidecar(root, name, func(s *sidecar) bool { return s.resembles(f.info) && s.CRC == crc }); a == nil && err == nil {
		a, err = readSidecar(root, name, func(s *sidecar) bool { return s.Size == f.Size && s.CRC == crc })
	}
	if a != nil {
		f.identify(a, name)
	}
	return err
}

func openPublished(root *os.Root, op, name string) (*publishedFile, error) {
	if err := checkStoredName(op, name); err != nil {
		return nil, err
	}
	file, info, err := openRegular(root, name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errInTheWay) {
		return nil, &storage.Error{Op: op, Kind: storage.Missing, Err: err}
	} else if err != nil {
		return nil, ofPath(op, err)
	}
	a, err := readGeneration(root, file, info, name)
	if err != nil {
		file.Close()
		return nil, ofPath(op, err)
	}
	found := describe(file, info)
	if a != nil {
		found.identify(a, name)
	}
	return found, nil
}
