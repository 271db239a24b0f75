package azure

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/minio/crc64nvme"
	"golang.org/x/sync/errgroup"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// A blob is copied block by block, and not by Copy Blob, whose target is visible before it is whole.
const (
	opCopy       = "copy a block"
	minCopyBlock = 32 << 20
	maxBlocks    = 50_000
	copiers      = 4
	// sourceLife is how long the store may take to begin reading one block.
	sourceLife = 15 * time.Minute
)

// copy copies source from one name to another that holds nothing.
func (s Store) copy(ctx context.Context, from, to string, source *storage.Object, c commit) error {
	blocks, crc, err := s.copyBlocks(ctx, from, to, source)
	if err == nil && source.CRC != nil && crc != *source.CRC {
		// A blob that is damaged at rest must still be kept, and reads the same twice.
		first := crc
		if blocks, crc, err = s.copyBlocks(ctx, from, to, source); err == nil && crc != *source.CRC && crc != first {
			err = &storage.Error{Op: opCopy, Kind: storage.Unavailable, Err: errors.New("the bytes were damaged on their way")}
		}
	}
	if err != nil {
		return err
	}
	c.blocks = blocks
	return ofKeptName(c.send(ctx, s.blob(to)))
}

// copyBlocks returns the blocks that it has written, and their CRC as the store has it.
func (s Store) copyBlocks(ctx context.Context, from, to string, source *storage.Object) ([]string, uint64, error) {
	size := max(minCopyBlock, source.Size/maxBlocks+1)
	blocks := make([]string, (source.Size+size-1)/size)
	sums := make([]chunk.Sum, len(blocks))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(copiers)
	for i := range blocks {
		offset := int64(i) * size
		blocks[i], sums[i].Size = newBlockID([16]byte{}, int32(i+1), 0).String(), min(size, source.Size-offset)
		b := blockCopy{s, from, to, source, blocks[i], blob.HTTPRange{Offset: offset, Count: sums[i].Size}}
		group.Go(func() (err error) {
			// The store cannot read from itself without a SAS, nor through some firewalls.
			if sums[i].CRC, err = b.withinStore(ctx); errors.Is(err, errCannotSign) || answerOf(err).code == codeNoSource {
				sums[i].CRC, err = b.throughHere(ctx)
			}
			return err
		})
	}
	err := group.Wait()
	var whole chunk.Sum
	for _, sum := range sums {
		whole.Add(sum.CRC, sum.Size)
	}
	return blocks, whole.CRC, err
}

// blockCopy copies a range of source into a block, and fails with Changed if its name holds another blob.
type blockCopy struct {
	Store
	from, to string
	source   *storage.Object
	id       string
	span     blob.HTTPRange
}

func (b blockCopy) withinStore(ctx context.Context) (crc uint64, _ error) {
	address := b.blob(b.from).URL()
	switch p, err := b.sign(ctx, b.from, access{read: true}, sourceLife); {
	case err == nil:
		address = p.URL()
	case !errors.Is(err, errCannotSign) || !withSecret.MatchString(address): // a SAS token is part of the address already
		return 0, err
	}
	response, err := b.blob(b.to).StageBlockFromURL(ctx, b.id, address, &blockblob.StageBlockFromURLOptions{
		Range: b.span, SourceModifiedAccessConditions: &blob.SourceModifiedAccessConditions{SourceIfMatch: new(azcore.ETag(b.source.ETag))},
	})
	if err != nil {
		return 0, harmless(opCopy, err)
	}
	return storedCRC(response.ContentCRC64)
}

func (b blockCopy) throughHere(ctx context.Context) (crc uint64, _ error) {
	found, err := b.download(ctx, opCopy, b.from, &blob.DownloadStreamOptions{Range: b.span, AccessConditions: holding(b.source)})
	if err != nil {
		return 0, err
	}
	defer found.Body.Close()
	sent := crc64nvme.New()
	body := newBody(storage.Content{Reader: io.TeeReader(found.Body, sent), Size: b.span.Count})
	response, err := b.blob(b.to).StageBlock(ctx, b.id, body, nil)
	if body.Detach(); err != nil {
		return 0, harmless(opCopy, err)
	}
	if crc, err = storedCRC(response.ContentCRC64); err == nil && crc != sent.Sum64() {
		err = &storage.Error{Op: opCopy, Kind: storage.Unavailable, Err: errors.New("it was damaged on its way")}
	}
	return crc, err
}

// storedCRC reads the CRC with which the store answers a block.
func storedCRC(header []byte) (uint64, error) {
	if len(header) != 8 {
		return 0, &storage.Error{Op: opCopy, Kind: storage.Unavailable, Err: errors.New("the store's answer has no checksum")}
	}
	return binary.LittleEndian.Uint64(header), nil
}
