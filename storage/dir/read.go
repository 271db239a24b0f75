package dir

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"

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

// Stat returns the regular file that is at a path, or nil.
func (d *Directory) Stat(ctx context.Context, name string) (*storage.Object, error) {
	root, err := d.enter()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	found, err := openPublished(root, opStatFile, name)
	if storage.KindOf(err) == storage.Missing {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer found.file.Close()
	if found.Generation == nil {
		err = found.identifyByChecksum(ctx, root, name)
	} else if found.touched {
		found.CRC, err = found.checksum(ctx)
	}
	if err != nil {
		return nil, unavailable(opStatFile, err)
	} else if found.Generation == nil {
		return found.Object, nil
	}
	// This stat may count as the file's publication, and its writer may have
	// died between the rename and the sync.
	if err := syncFolder(root, path.Dir(name)); err != nil {
		return nil, ofPath(opStatFile, err)
	}
	return found.Object, nil
}

type publishedFile struct {
	*storage.Object
	file    *os.File
	info    fs.FileInfo
	touched bool // since it was published
}

func (f *publishedFile) checksum(ctx context.Context) (*uint64, error) {
	sum, err := storage.Copy(ctx, io.Discard, f.file)
	return &sum.CRC, err
}

// identifyByChecksum finds the generation of a file whose inode number is not its sidecar's.
func (f *publishedFile) identifyByChecksum(ctx context.Context, root *os.Root, name string) error {
	if a, err := readSidecar(root, name, func(s *sidecar) bool { return s.resembles(f.info) }); a == nil {
		return err
	}
	crc, err := f.checksum(ctx)
	if err != nil {
		return err
	}
	a, err := readSidecar(root, name, func(s *sidecar) bool { return s.resembles(f.info) && s.CRC == chunk.FormatCRC(*crc) })
	if a != nil {
		f.Generation, f.CRC = new(a.generation(name)), crc
	}
	return err
}

func openPublished(root *os.Root, op, name string) (*publishedFile, error) {
	if err := checkName(op, name); err != nil {
		return nil, err
	}
	file, info, err := openRegular(root, name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errInTheWay) {
		return nil, &storage.Error{Op: op, Kind: storage.Missing, Err: err}
	} else if err != nil {
		return nil, ofPath(op, err)
	}
	s, err := readGeneration(root, file, info, name)
	if err != nil {
		file.Close()
		return nil, ofPath(op, err)
	}
	found := &publishedFile{Object: &storage.Object{Size: info.Size()}, file: file, info: info}
	if s != nil {
		found.Generation = new(s.generation(name))
		found.touched = info.ModTime().UnixNano() != s.Modified
		if crc, err := strconv.ParseUint(s.CRC, 16, 64); err == nil {
			found.CRC = &crc
		}
	}
	return found, nil
}
