package dir

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/minio/crc64nvme"

	"chunkline/source/chunk"
	"chunkline/storage"
)

func (d *target) PutPart(ctx context.Context, upload storage.Upload, number int32, content storage.Content) (etag string, err error) {
	err = d.with(upload, false, func(root *os.Root, u *openUpload, data *os.File) error {
		if content.Size > u.PartSize {
			return &storage.Error{Op: opUpload, Kind: storage.Refused, Err: fmt.Errorf("it has %d bytes, and the upload's parts have %d", content.Size, u.PartSize)}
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

func (u *openUpload) setSynced(number int32, sum *chunk.Sum) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if delete(u.synced, number); sum != nil {
		u.synced[number] = *sum
	}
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
