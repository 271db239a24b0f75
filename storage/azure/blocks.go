package azure

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"

	"chunkline/source/chunk"
	"chunkline/storage"
)

const (
	opBlock  = "write a block"
	opCommit = "commit the blocks"
)

// blockID names a block. All uploads on a name share its uncommitted blocks, whose ids must be of one length.
// This is a stored format.
type blockID struct {
	Upload [16]byte // zero outside an upload
	Number int32
	CRC    uint64
	// Nonce keeps a part that is written again from bringing back a block which a commit has discarded.
	// A frozen worker could otherwise still commit that.
	Nonce [8]byte
}

func newBlockID(upload [16]byte, number int32, crc uint64) blockID {
	id := blockID{Upload: upload, Number: number, CRC: crc}
	_, _ = rand.Read(id.Nonce[:]) // it cannot fail
	return id
}

func (id blockID) String() string {
	raw, _ := binary.Append(nil, binary.BigEndian, id) // its size is fixed
	return base64.StdEncoding.EncodeToString(raw)
}

func parseBlockID(text string) (id blockID, ok bool) {
	raw, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(raw) != binary.Size(id) {
		return id, false
	}
	_, err = binary.Decode(raw, binary.BigEndian, &id)
	return id, err == nil
}

// stage writes a block, which the store checks against the CRC in its id.
func (s Store) stage(ctx context.Context, name string, id blockID, content storage.Content) error {
	body := newBody(content)
	defer body.Detach()
	_, err := s.blob(name).StageBlock(ctx, id.String(), body, &blockblob.StageBlockOptions{TransactionalValidation: blob.TransferValidationTypeCRC64(id.CRC)})
	return harmless(opBlock, err)
}

// uncommitted returns the sizes of an upload's blocks on a name.
func (s Store) uncommitted(ctx context.Context, name string, upload [16]byte) (map[blockID]int64, error) {
	list, err := s.blob(name).GetBlockList(ctx, blockblob.BlockListTypeUncommitted, nil)
	if err = harmless("list the blocks", err); err != nil && !missing(err) {
		return nil, err
	}
	sizes := map[blockID]int64{}
	for _, block := range list.UncommittedBlocks {
		if id, ok := parseBlockID(value(block.Name)); ok && id.Upload == upload {
			sizes[id] = value(block.Size)
		}
	}
	return sizes, nil
}

// commit is the request that makes blocks the blob at their name, and discards all others there.
type commit struct {
	blocks  []string
	meta    metadata
	headers blob.HTTPHeaders
	replace *storage.Object
}

// publication returns the commit of a file.
func publication(name string, meta metadata, content chunk.Sum, blocks []string, replace *storage.Object) commit {
	meta = maps.Clone(meta)
	meta[metaContent] = fmt.Sprintf(contentLayout, content.Size, content.CRC)
	return commit{blocks, meta, blob.HTTPHeaders{BlobContentType: new(contentType(name))}, replace}
}

func (c commit) send(ctx context.Context, to *blockblob.Client) error {
	_, err := to.CommitBlockList(ctx, c.blocks, &blockblob.CommitBlockListOptions{
		Metadata: c.meta.forSDK(), HTTPHeaders: &c.headers, AccessConditions: holding(c.replace),
	})
	return ofCommit(classify(opCommit, err))
}

// ofCommit corrects the kind of a commit's failure: a blob that is not found was deleted since its stat.
func ofCommit(err error) error {
	if missing(err) {
		return &storage.Error{Op: opCommit, Kind: storage.Changed, Err: answerOf(err)}
	}
	return err
}

// sendSigned sends a commit under a permit, and may fail with ErrExpired or errCannotSign.
func (s Store) sendSigned(ctx context.Context, c commit, p permit) error {
	return s.ofSigned(opCommit, p, c.send(ctx, p.Client))
}

// checkWritable refuses a file that may not or cannot be written at its name.
func checkWritable(op string, f storage.File) error {
	if err := checkName(f.Path); err != nil {
		return &storage.Error{Op: op, Kind: storage.Refused, Err: errors.New("the path " + err.Error())}
	}
	return f.CheckNames(op)
}
