package storage

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/minio/crc64nvme"

	"chunkline/source/chunk"
)

const (
	uploadFolder = ownFolder + "/uploads"
	opUpload     = "write a part"
)

// directoryUploads gives a directory multipart uploads, so that each byte of a large file
// is written once. An upload is a draft that outlives leases and restarts: each part goes
// straight to its place in the file, and Complete renames that.
//
// It is only for a process that is the directory's one writer. Nothing but a lock in
// memory keeps a late part out of a file that has been published.
type directoryUploads struct {
	*Directory
	mu   sync.Mutex // is also held while an upload's two files are created
	open map[string]*directoryUpload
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
}

// directoryUpload is an upload that this process has used.
type directoryUpload struct {
	uploadHeader
	ending sync.RWMutex // Complete and Abort hold it, and writers of parts share it
	// writing has a *sync.Mutex for each part, so that two writers of one part take turns.
	writing sync.Map
	// writeCall is held for each write. The kernel admits one to a file at a time, and would have the others spin.
	writeCall sync.Mutex

	mu sync.Mutex
	// synced has the parts that this process knows to be on disk. Any other part, as
	// after a restart, is read back before it is believed.
	synced map[int32]chunk.Sum
}

func dataFile(id string) string   { return uploadFolder + "/" + id + ".part" }
func headerFile(id string) string { return uploadFolder + "/" + id + ".json" }

func (d *directoryUploads) CreateUpload(_ context.Context, f File) (string, error) {
	if err := checkName(opWrite, f.Path); err != nil {
		return "", err
	}
	root, err := d.enter()
	if err != nil {
		return "", err
	}
	defer root.Close()
	id := keyPrefix(f.Path) + strings.ToLower(rand.Text())
	header, err := json.Marshal(uploadHeader{uploadFormat, f.Path, f.Created.UTC(), f.ID, f.ModTime.UTC(), f.Mode, f.DirModes, f.PartSize})
	if err != nil {
		return "", unavailable("create upload", err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	data, err := d.createHidden(root, dataFile(id), f)
	if err != nil {
		return "", err
	}
	if err = data.Close(); err == nil {
		err = writeSynced(root, headerFile(id), bytes.NewReader(header))
	}
	if err != nil {
		_ = root.Remove(dataFile(id)) // else the next listing does
		return "", unavailable("create upload", err)
	}
	return id, nil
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
func (d *directoryUploads) with(upload Upload, exclusive bool, use func(*os.Root, *directoryUpload, *os.File) error) error {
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
	if errors.Is(err, fs.ErrPermission) && root.Chmod(dataFile(upload.ID), draftMode(File{Mode: u.Mode})) == nil {
		data, err = root.OpenFile(dataFile(upload.ID), os.O_RDWR, 0)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return &Error{Op: opUpload, Kind: NoUpload, Err: errors.Join(err, d.discard(root, upload.ID))}
	} else if err != nil {
		return unavailable(opUpload, err)
	}
	defer data.Close()
	return use(root, u, data)
}

func (d *directoryUploads) find(root *os.Root, upload Upload) (*directoryUpload, error) {
	gone := &Error{Op: opUpload, Kind: NoUpload, Err: fs.ErrNotExist}
	if !strings.HasPrefix(upload.ID, keyPrefix(upload.Path)) {
		return nil, gone // it is of the bucket that was the destination before
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if u := d.open[upload.ID]; u != nil {
		return u, nil
	}
	header, err := readHeader(root, upload.ID)
	if err != nil {
		return nil, ofPath(opUpload, err)
	} else if header == nil {
		return nil, gone
	}
	d.open[upload.ID] = &directoryUpload{uploadHeader: *header, synced: map[int32]chunk.Sum{}}
	return d.open[upload.ID], nil
}

func (d *directoryUploads) discard(root *os.Root, id string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.open, id)
	return removeUpload(root, id)
}

func removeUpload(root *os.Root, id string) error {
	if err := unlessAbsent(root.Remove(dataFile(id))); err != nil {
		return err
	}
	return unlessAbsent(root.Remove(headerFile(id)))
}

func (d *directoryUploads) PutPart(ctx context.Context, upload Upload, number int32, content Content) (etag string, err error) {
	err = d.with(upload, false, func(root *os.Root, u *directoryUpload, data *os.File) error {
		if content.Size > u.PartSize {
			return &Error{Op: opUpload, Kind: Refused, Err: fmt.Errorf("it has %d bytes, and the upload's parts have %d", content.Size, u.PartSize)}
		}
		if err := roomToStage(root, content.Size); err != nil {
			return err
		}
		turn, _ := u.writing.LoadOrStore(number, new(sync.Mutex))
		turn.(*sync.Mutex).Lock()
		defer turn.(*sync.Mutex).Unlock()
		u.setSynced(number, nil)
		offset := int64(number-1) * u.PartSize
		err := writeChecked(ctx, data, offset, content, &u.writeCall)
		if err == nil {
			err = data.Sync()
		}
		if err != nil {
			return ofPath(opUpload, err)
		}
		dropFromCache(data, offset, content.Size)
		u.setSynced(number, &chunk.Sum{CRC: content.CRC, Size: content.Size})
		etag = chunk.FormatCRC(content.CRC)
		return nil
	})
	return etag, err
}

func (u *directoryUpload) setSynced(number int32, sum *chunk.Sum) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if delete(u.synced, number); sum != nil {
		u.synced[number] = *sum
	}
}

// sums returns the size and CRC of each part up to the end of the data. A part that was
// never written reads as zeros. The caller holds the upload exclusively.
func (u *directoryUpload) sums(ctx context.Context, data *os.File) ([]chunk.Sum, error) {
	info, err := data.Stat()
	if err != nil {
		return nil, unavailable(opUpload, err)
	}
	var sums []chunk.Sum
	for offset := int64(0); offset < info.Size(); offset += u.PartSize {
		number := int32(len(sums) + 1)
		sum, known := u.synced[number]
		if !known || offset+sum.Size > info.Size() {
			crc := crc64nvme.New()
			if sum.Size, err = copyUntil(ctx, crc, io.NewSectionReader(data, offset, u.PartSize)); err != nil {
				return nil, unavailable("read a part back", err)
			}
			sum.CRC = crc.Sum64()
			u.setSynced(number, &sum)
		}
		sums = append(sums, sum)
	}
	return sums, nil
}

func (d *directoryUploads) Parts(ctx context.Context, upload Upload) (parts []Part, err error) {
	err = d.with(upload, true, func(_ *os.Root, u *directoryUpload, data *os.File) error {
		sums, err := u.sums(ctx, data)
		for i, sum := range sums {
			parts = append(parts, Part{Number: int32(i + 1), ETag: chunk.FormatCRC(sum.CRC), CRC: &sum.CRC})
		}
		return err
	})
	return parts, err
}

func (d *directoryUploads) Complete(ctx context.Context, upload Upload, parts []Part, crc uint64) error {
	return d.with(upload, true, func(root *os.Root, u *directoryUpload, data *os.File) error {
		sums, err := u.sums(ctx, data)
		if err != nil {
			return err
		}
		var whole chunk.Sum
		for i, p := range parts {
			if i >= len(sums) || p.Number != int32(i+1) || p.ETag != chunk.FormatCRC(sums[i].CRC) || whole.Size != int64(i)*u.PartSize {
				return &Error{Op: opWrite, Kind: BadPart, Err: fmt.Errorf("part %d is missing or was replaced", p.Number)}
			}
			whole.Add(sums[i].CRC, sums[i].Size)
		}
		if _, err := inspect(root, u.Path); unlessAbsent(err) != nil {
			return ofPath(opWrite, err)
		}
		file := File{Generation: chunk.Generation{Path: u.Path, Created: u.Created, ID: u.ID}, ModTime: u.ModTime, Mode: u.Mode, DirModes: u.DirModes}
		t := &draft{dir: d.Directory, upload: true, root: root, file: data, name: dataFile(upload.ID), want: Write{File: file, Size: whole.Size, CRC: crc}, sum: whole}
		if err := t.Publish(ctx); err != nil {
			_ = root.Chmod(t.name, draftMode(file)) // so that the next attempt can open it, if it is still there
			return err
		}
		_ = d.discard(root, upload.ID) // else the next listing removes its header
		return nil
	})
}

func (d *directoryUploads) Abort(_ context.Context, upload Upload) error {
	err := d.with(upload, true, func(root *os.Root, _ *directoryUpload, _ *os.File) error { return d.discard(root, upload.ID) })
	if KindOf(err) == NoUpload {
		return nil
	}
	return err
}

// Uploads also removes what a crash has left of an upload that was being created or ended.
func (d *directoryUploads) Uploads(_ context.Context, path string) (uploads []Upload, err error) {
	root, err := d.enter()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	d.mu.Lock()
	defer d.mu.Unlock()
	files, err := listFolder(root, uploadFolder, keyPrefix(path))
	for _, file := range files {
		id := strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(file, uploadFolder+"/"), ".part"), ".json")
		switch header, failure := readHeader(root, id); {
		case failure != nil:
			err = errors.Join(err, failure)
		case header == nil:
			err = errors.Join(err, removeUpload(root, id))
		case file == headerFile(id):
			uploads = append(uploads, Upload{Path: header.Path, ID: id})
		}
	}
	if err != nil {
		return nil, unavailable("list uploads", err)
	}
	return uploads, nil
}
