package azure

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// Azure has no uploads. One is made of the blocks that have its id, on the file's own name, and of a
// header: an empty blob in uploadsFolder, which has the file's metadata until the commit.
//
// Abort removes the header, which cannot stop a commit that is prepared. That commit expires if it is signed.
// It fails in any case once another has been made on the name, since its blocks were there before its lease
// was confirmed and are then discarded. This holds even if a consumer has taken the other file since.

const (
	uploadsFolder = chunk.Reserved + "/uploads/"
	// metaUpload is a header's own metadata: the name of its file, in base64.
	metaUpload = "chunkline_upload"
	// emptyPart is the tag of a part without bytes, which has no block.
	emptyPart = "empty"
	// blockLife is how long Azure keeps uncommitted blocks after the last one on their name.
	blockLife = 7 * 24 * time.Hour
)

func headerName(u storage.Upload) string { return uploadsFolder + storage.PathKey(u.Path) + "." + u.ID }

var errNoUpload = &storage.Error{Op: "find the upload", Kind: storage.NoUpload, Err: errors.New("it was committed or aborted")}

func parseUploadID(text string) (id [16]byte, ok bool) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != len(id) {
		return id, false
	}
	return [16]byte(raw), true
}

func (t target) CreateUpload(ctx context.Context, file storage.File) (string, error) {
	const op = "create the upload"
	if err := checkWritable(op, file); err != nil {
		return "", err
	}
	var id [16]byte
	_, _ = rand.Read(id[:]) // it cannot fail
	upload, meta := storage.Upload{Path: file.Name(), ID: hex.EncodeToString(id[:])}, describe(file)
	meta[metaUpload] = base64.StdEncoding.EncodeToString([]byte(upload.Path))
	options := blockblob.UploadOptions{Metadata: meta.forSDK(), HTTPHeaders: &blob.HTTPHeaders{BlobContentType: new(contentType(upload.Path))}}
	if err := t.put(ctx, op, headerName(upload), textContent(""), options); err != nil {
		return "", err
	}
	return upload.ID, nil
}

// openUpload returns an upload's id as its blocks have it, and the metadata of its file.
func (s Store) openUpload(ctx context.Context, upload storage.Upload) (id [16]byte, _ metadata, _ error) {
	id, ok := parseUploadID(upload.ID)
	if !ok { // it is of an earlier destination
		return id, nil, errNoUpload
	}
	header, err := s.blob(headerName(upload)).GetProperties(ctx, nil)
	if err = harmless(errNoUpload.Op, err); missing(err) {
		return id, nil, errNoUpload
	}
	meta := metadataOf(header.Metadata)
	delete(meta, metaUpload)
	return id, meta, err
}

// PutPart returns the block's id as the part's tag.
func (t target) PutPart(ctx context.Context, upload storage.Upload, number int32, content storage.Content) (string, error) {
	id, _, err := t.openUpload(ctx, upload)
	if err != nil {
		return "", err
	} else if content.Size == 0 {
		return emptyPart, nil
	}
	block := newBlockID(id, number, content.CRC)
	if err := t.stage(ctx, upload.Path, block, content); err != nil {
		return "", err
	}
	return block.String(), nil
}

// Parts gives one block for each number, though a part that was written twice has two.
func (t target) Parts(ctx context.Context, upload storage.Upload) ([]storage.Part, error) {
	id, _, err := t.openUpload(ctx, upload)
	if err != nil {
		return nil, err
	}
	blocks, err := t.uncommitted(ctx, upload.Path, id)
	var parts []storage.Part
	for block := range maps.Keys(blocks) {
		parts = append(parts, storage.Part{Number: block.Number, ETag: block.String(), CRC: &block.CRC})
	}
	slices.SortFunc(parts, func(a, b storage.Part) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(a.ETag, b.ETag))
	})
	return slices.CompactFunc(parts, func(a, b storage.Part) bool { return a.Number == b.Number }), err
}

// gather returns the blocks of the parts and their size. It fails with BadPart unless all are there and add up to crc.
func (s Store) gather(ctx context.Context, name string, upload [16]byte, parts []storage.Part, crc uint64) (blocks []string, sum chunk.Sum, _ error) {
	sizes, err := s.uncommitted(ctx, name, upload)
	if err != nil {
		return nil, sum, err
	}
	for _, part := range parts {
		if part.ETag == emptyPart {
			continue
		}
		id, _ := parseBlockID(part.ETag)
		size, found := sizes[id]
		if !found || id.Number != part.Number {
			return nil, sum, &storage.Error{Op: opCommit, Kind: storage.BadPart, Err: fmt.Errorf("part %d is missing", part.Number)}
		}
		blocks = append(blocks, part.ETag)
		sum.Add(id.CRC, size)
	}
	if sum.CRC != crc {
		return nil, sum, &storage.Error{Op: opCommit, Kind: storage.BadPart, Err: errors.New("the parts do not add up to the file's checksum")}
	}
	return blocks, sum, nil
}

// PrepareCommit makes the commit expire if the credentials can sign it. One that succeeds is certain,
// since its condition does not hold a second time.
func (t target) PrepareCommit(ctx context.Context, upload storage.Upload, parts []storage.Part, crc uint64, replace *storage.Object, within time.Duration) (storage.Commit, error) {
	id, meta, err := t.openUpload(ctx, upload)
	if err != nil {
		return nil, err
	}
	blocks, sum, err := t.gather(ctx, upload.Path, id, parts, crc)
	if err != nil {
		return nil, err
	}
	p, unsigned := t.sign(ctx, upload.Path, access{write: true}, within)
	if unsigned != nil && !errors.Is(unsigned, errCannotSign) {
		return nil, unsigned
	}
	c := publication(upload.Path, meta, sum, blocks, replace)
	return func(ctx context.Context) (bool, error) {
		err := unsigned
		if err == nil {
			err = t.sendSigned(ctx, c, p)
		}
		if errors.Is(err, errCannotSign) {
			err = t.sendUnsigned(ctx, c, upload)
		}
		switch {
		case err == nil:
			// A header that stays is left to the sweep. That of an empty file could still be copied, so
			// its commit is not reported as one, and the ledger has the upload aborted.
			ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
			defer cancel()
			if failure := t.Abort(ctx, upload); failure != nil && len(blocks) == 0 {
				err = &storage.Error{Op: opCommit, Kind: storage.Unknown, Err: failure}
			}
		case storage.KindOf(err) == storage.BadPart:
			if _, _, failure := t.gather(ctx, upload.Path, id, parts, crc); storage.KindOf(failure) != storage.BadPart {
				err = &storage.Error{Op: opCommit, Kind: storage.Unavailable, Err: answerOf(err)} // the list was damaged on its way
			}
		}
		return err == nil, err
	}, nil
}

// sendUnsigned makes a commit that does not expire. An empty file has no block for a later
// commit to discard, so it is published as a copy of its header, which fails after Abort.
func (s Store) sendUnsigned(ctx context.Context, c commit, upload storage.Upload) error {
	if len(c.blocks) > 0 {
		return c.send(ctx, s.blob(upload.Path))
	}
	_, err := s.blob(upload.Path).StartCopyFromURL(ctx, s.blob(headerName(upload)).URL(), &blob.StartCopyFromURLOptions{
		Metadata: c.meta.forSDK(), AccessConditions: holding(c.replace),
	})
	if err = classify(opCommit, err); missing(err) || answerOf(err).code == codeNoSource {
		if _, _, failure := s.openUpload(ctx, upload); failure != nil {
			return failure
		}
	}
	return ofCommit(err)
}

func (t target) Abort(ctx context.Context, upload storage.Upload) error {
	if _, ok := parseUploadID(upload.ID); !ok {
		return nil
	}
	return t.remove(ctx, "abort the upload", headerName(upload))
}

func (t target) Uploads(ctx context.Context, path string) ([]storage.Upload, error) {
	var uploads []storage.Upload
	err := t.eachUpload(ctx, path, func(u storage.Upload, _ time.Time) error {
		uploads = append(uploads, u)
		return nil
	})
	return uploads, err
}

func (target) InUse(context.Context, storage.Upload, time.Duration) (bool, error) { return false, nil }

// eachUpload goes through the uploads on a path, or with "" on any.
func (s Store) eachUpload(ctx context.Context, path string, visit func(u storage.Upload, created time.Time) error) error {
	prefix := uploadsFolder
	if path != "" {
		prefix = headerName(storage.Upload{Path: path})
	}
	for header, err := range s.list(ctx, "list the uploads", prefix, container.ListBlobsInclude{Metadata: true}) {
		if err != nil {
			return err
		}
		name, _ := base64.StdEncoding.DecodeString(header.meta[metaUpload]) // a wrong one does not lead to this header
		upload := storage.Upload{Path: string(name), ID: header.name[strings.LastIndexByte(header.name, '.')+1:]}
		if _, ok := parseUploadID(upload.ID); ok && headerName(upload) == header.name {
			if err := visit(upload, header.modified); err != nil {
				return err
			}
		}
	}
	return nil
}

// sweepUploads removes the headers whose blocks Azure has let expire. No ledger
// aborts an upload on a path that it has forgotten.
func (s Store) sweepUploads(ctx context.Context, now time.Time) error {
	return s.eachUpload(ctx, "", func(upload storage.Upload, created time.Time) error {
		if now.Sub(created) < blockLife {
			return nil
		}
		id, _ := parseUploadID(upload.ID)
		if blocks, err := s.uncommitted(ctx, upload.Path, id); err != nil || len(blocks) > 0 {
			return err
		}
		return target{s}.Abort(ctx, upload)
	})
}
