package dir

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

const (
	uploadFolder = ownFolder + "/uploads"
	opUpload     = "write a part"
)

// uploads lets a directory take parts, so that each byte of a large file
// is written once. An upload is a draft that outlives leases and restarts: each part goes
// straight to its place in the file, and the commit renames that.
//
// It is only for a process that is the directory's one writer. Nothing but a lock in
// memory keeps a late part out of a file that has been published.
type uploads struct {
	mu   sync.Mutex // is also held while an upload's two files are created
	open map[string]*openUpload
}

// uploadHeader lies beside an upload's data, and says what file that will be.
type uploadHeader struct {
	Format   int           `json:"chunkline"`
	Path     string        `json:"path"`
	Created  time.Time     `json:"created"`
	ID       string        `json:"id"`
	ModTime  time.Time     `json:"mtime,omitzero"`
	Mode     *fs.FileMode  `json:"mode,omitempty"`
	DirModes []fs.FileMode `json:"dir_modes,omitempty"`
	PartSize int64         `json:"part_size"`
	Lineage  string        `json:"lineage,omitempty"`
	KeptAs   string        `json:"kept_as,omitempty"`
}

func (h *uploadHeader) file() storage.File {
	return storage.File{
		Generation: chunk.Generation{Path: h.Path, Created: h.Created, ID: h.ID},
		ModTime:    h.ModTime, Mode: h.Mode, DirModes: h.DirModes, Lineage: h.Lineage, KeptAs: h.KeptAs,
	}
}

// openUpload is an upload that this process has used.
type openUpload struct {
	uploadHeader
	ending sync.RWMutex // a commit or an abort holds it, and writers of parts share it
	parts  sync.Map     // a *part for each number
	// writeCall is held for each write. The kernel admits one to a file at a time, and would have the others spin.
	writeCall sync.Mutex
}

func dataFile(id string) string   { return uploadFolder + "/" + id + ".part" }
func headerFile(id string) string { return uploadFolder + "/" + id + ".json" }

func (d *target) CreateUpload(_ context.Context, f storage.File) (string, error) {
	if !d.soleWriter {
		return "", &storage.Error{Op: "create upload", Kind: storage.Refused, Err: errors.ErrUnsupported}
	}
	if err := checkFile(f); err != nil {
		return "", err
	}
	id := keyPrefix(f.Name()) + strings.ToLower(rand.Text())
	header := uploadHeader{uploadFormat, f.Path, f.Created.UTC(), f.ID, f.ModTime.UTC(), f.Mode, f.DirModes, f.PartSize, f.Lineage, f.KeptAs}
	return id, d.within("create upload", func(root *os.Root) error {
		d.uploads.mu.Lock()
		defer d.uploads.mu.Unlock()
		data, err := d.createHidden(dataFile(id), f)
		if err != nil {
			return err
		}
		if err = data.Close(); err == nil {
			err = writeJSON(root, headerFile(id), header)
		}
		if err != nil {
			_ = root.Remove(dataFile(id)) // else the next listing does
		}
		return err
	})
}

// readHeader returns nil for an upload that is gone, or whose creation was cut short.
func readHeader(root *os.Root, id string) (*uploadHeader, error) {
	text, err := root.ReadFile(headerFile(id))
	if err == nil {
		_, err = root.Lstat(dataFile(id))
	}
	if err != nil {
		return nil, unlessAbsent(err)
	}
	return decodeVersioned[uploadHeader](text, headerFile(id), uploadFormat)
}

// with opens an upload's data for use. If exclusive is set, no part is written meanwhile.
func (d *target) with(upload storage.Upload, exclusive bool, use func(*os.Root, *openUpload, *os.File) error) error {
	root, err := d.enter()
	if err != nil {
		return err
	}
	defer root.Close()
	u, err := d.find(root, upload)
	if err != nil {
		return err
	}
	lock := u.ending.RLocker()
	if exclusive {
		lock = &u.ending
	}
	lock.Lock()
	defer lock.Unlock()
	data, err := root.OpenFile(dataFile(upload.ID), os.O_RDWR, 0)
	// A crash just before the rename leaves the data with the file's own mode, which may be read-only.
	if errors.Is(err, fs.ErrPermission) && root.Chmod(dataFile(upload.ID), draftMode(storage.File{Mode: u.Mode})) == nil {
		data, err = root.OpenFile(dataFile(upload.ID), os.O_RDWR, 0)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return &storage.Error{Op: opUpload, Kind: storage.NoUpload, Err: errors.Join(err, d.discard(root, upload.ID))}
	} else if err != nil {
		return unavailable(opUpload, err)
	}
	defer data.Close()
	return use(root, u, data)
}

func (d *target) find(root *os.Root, upload storage.Upload) (*openUpload, error) {
	gone := &storage.Error{Op: opUpload, Kind: storage.NoUpload, Err: fs.ErrNotExist}
	if !d.soleWriter || !strings.HasPrefix(upload.ID, keyPrefix(upload.Path)) {
		return nil, gone // it is of the bucket that was the destination before
	}
	d.uploads.mu.Lock()
	defer d.uploads.mu.Unlock()
	if u := d.uploads.open[upload.ID]; u != nil {
		return u, nil
	}
	header, err := readHeader(root, upload.ID)
	if err != nil {
		return nil, ofPath(opUpload, err)
	} else if header == nil {
		return nil, gone
	}
	d.uploads.open[upload.ID] = &openUpload{uploadHeader: *header}
	return d.uploads.open[upload.ID], nil
}

func (d *target) discard(root *os.Root, id string) error {
	d.uploads.mu.Lock()
	defer d.uploads.mu.Unlock()
	delete(d.uploads.open, id)
	return removeUpload(root, id)
}

func removeUpload(root *os.Root, id string) error {
	if err := unlessAbsent(root.Remove(dataFile(id))); err != nil {
		return err
	}
	return unlessAbsent(root.Remove(headerFile(id)))
}

// PrepareCommit needs no expiry, since the one writer's locks put its commits and aborts in order.
// The commit replaces only what the path holds now.
func (d *target) PrepareCommit(_ context.Context, upload storage.Upload, parts []storage.Part, crc uint64, _ *storage.Object, _ time.Duration) (storage.Commit, error) {
	var replace *storage.Object
	if err := d.within(opWrite, func(root *os.Root) error {
		if info, err := root.Lstat(upload.Path); err == nil { // the commit finds out what else is wrong with the path
			replace = &storage.Object{ETag: etagOf(info)}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return func(ctx context.Context) (bool, error) {
		err := d.complete(ctx, upload, parts, crc, replace)
		return err == nil, err
	}, nil
}

func (d *target) complete(ctx context.Context, upload storage.Upload, parts []storage.Part, crc uint64, replace *storage.Object) error {
	return d.with(upload, true, func(root *os.Root, u *openUpload, data *os.File) error {
		sums, err := u.sums(ctx, data)
		if err != nil {
			return err
		}
		var whole chunk.Sum
		for i, p := range parts {
			if i >= len(sums) || p.Number != int32(i+1) || p.ETag != chunk.FormatCRC(sums[i].CRC) || whole.Size != int64(i)*u.PartSize {
				return &storage.Error{Op: opWrite, Kind: storage.BadPart, Err: fmt.Errorf("part %d is missing or was replaced", p.Number)}
			}
			whole.Add(sums[i].CRC, sums[i].Size)
		}
		file := u.file()
		if _, err := inspect(root, file.Name()); unlessAbsent(err) != nil {
			return ofPath(opWrite, err)
		}
		b, err := d.newBatch()
		if err != nil {
			return err
		}
		defer b.leave()
		if here, err := root.Stat("."); err != nil || !os.SameFile(here, b.info) {
			return unavailable(opWrite, errReplaced)
		}
		t := &draft{batch: b, upload: true, file: data, name: dataFile(upload.ID), want: storage.Write{File: file, Size: whole.Size, CRC: crc, Replace: replace}, sum: whole}
		if err := t.Publish(ctx); err != nil {
			_ = root.Chmod(t.name, draftMode(file)) // so that the next attempt can open it, if it is still there
			return err
		}
		_ = d.discard(root, upload.ID) // else the next listing removes its header
		return nil
	})
}

func (d *target) Abort(_ context.Context, upload storage.Upload) error {
	err := d.with(upload, true, func(root *os.Root, _ *openUpload, _ *os.File) error { return d.discard(root, upload.ID) })
	if storage.KindOf(err) == storage.NoUpload {
		return nil
	}
	return err
}

// Uploads also removes what a crash has left of an upload that was being created or ended.
func (d *target) Uploads(_ context.Context, path string) (uploads []storage.Upload, err error) {
	if !d.soleWriter {
		return nil, nil
	}
	err = d.within("list uploads", func(root *os.Root) error {
		d.uploads.mu.Lock()
		defer d.uploads.mu.Unlock()
		files, err := listFolder(root, uploadFolder, keyPrefix(path))
		for _, file := range files {
			id := strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(file, uploadFolder+"/"), ".part"), ".json")
			switch header, failure := readHeader(root, id); {
			case failure != nil:
				err = errors.Join(err, failure)
			case header == nil:
				err = errors.Join(err, removeUpload(root, id))
			case file == headerFile(id):
				uploads = append(uploads, storage.Upload{Path: header.file().Name(), ID: id})
			}
		}
		return err
	})
	return uploads, err
}

func (*target) InUse(context.Context, storage.Upload, time.Duration) (bool, error) { return false, nil }
