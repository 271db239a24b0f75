package dir

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// part is what this process knows of one part of an upload.
type part struct {
	sync.Mutex // so that two writers of the part take turns
	// synced is set if the part is known to be on disk. Any other part, as after a restart, is read back before it is believed.
	synced *chunk.Sum
}

func (u *openUpload) part(number int32) *part {
	p, _ := u.parts.LoadOrStore(number, new(part))
	return p.(*part)
}

func (d *target) PutPart(ctx context.Context, upload storage.Upload, number int32, content storage.Content) (etag string, err error) {
	err = d.with(upload, false, func(root *os.Root, u *openUpload, data *os.File) error {
		if content.Size > u.PartSize {
			return &storage.Error{Op: opUpload, Kind: storage.Refused, Err: fmt.Errorf("it has %d bytes, and the upload's parts have %d", content.Size, u.PartSize)}
		}
		if err := roomToStage(root, content.Size); err != nil {
			return err
		}
		p := u.part(number)
		p.Lock()
		defer p.Unlock()
		p.synced = nil
		offset := int64(number-1) * u.PartSize
		err := writeChecked(ctx, data, offset, content, &u.writeCall)
		if err == nil {
			err = data.Sync()
		}
		if err != nil {
			return ofPath(opUpload, err)
		}
		dropFromCache(data, offset, content.Size)
		p.synced = &chunk.Sum{CRC: content.CRC, Size: content.Size}
		etag = chunk.FormatCRC(content.CRC)
		return nil
	})
	return etag, err
}

// sums returns the size and CRC of each part up to the end of the data. A part that was
// never written reads as zeros. The caller holds the upload exclusively.
func (u *openUpload) sums(ctx context.Context, data *os.File) ([]chunk.Sum, error) {
	info, err := data.Stat()
	if err != nil {
		return nil, unavailable(opUpload, err)
	}
	var sums []chunk.Sum
	for offset := int64(0); offset < info.Size(); offset += u.PartSize {
		p := u.part(int32(len(sums) + 1))
		if p.synced == nil || offset+p.synced.Size > info.Size() {
			sum, err := storage.Copy(ctx, io.Discard, io.NewSectionReader(data, offset, u.PartSize))
			if err != nil {
				return nil, unavailable("read a part back", err)
			}
			p.synced = &sum
		}
		sums = append(sums, *p.synced)
	}
	return sums, nil
}

func (d *target) Parts(ctx context.Context, upload storage.Upload) (parts []storage.Part, err error) {
	err = d.with(upload, true, func(_ *os.Root, u *openUpload, data *os.File) error {
		sums, err := u.sums(ctx, data)
		for i, sum := range sums {
			parts = append(parts, storage.Part{Number: int32(i + 1), ETag: chunk.FormatCRC(sum.CRC), CRC: &sum.CRC})
		}
		return err
	})
	return parts, err
}
