package journal

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"go.etcd.io/bbolt"

	"chunkline/source/internal/model"
)

// The SHA-256 sums of a generation's chunks are kept in a bucket of their own, so that reading an entry costs the
// same for a file of any size. A key is the path, a zero byte, the generation's id, a zero byte, and the big-endian
// number of a page. The value is the sums of that page's chunks, end to end.
//
// A sum that is missing or wrong cannot damage a file. It only decides whether a chunk goes as a reference, and the
// worker checks the base's bytes against the sum of the new chunk.
const (
	hashesPrefix = "hashes/" // and the name of the entries' bucket
	pageChunks   = 1024
)

// Hashes returns the sums of a generation's chunks from index on. It returns at least one and at most a page of
// them, and zeros for those that the journal lacks.
func (j *Journal) Hashes(ctx context.Context, path, id string, index int64) (model.Hashes, error) {
	page := model.Hashes{First: index - index%pageChunks, Sums: make([]byte, pageChunks*sha256.Size)}
	err := j.transact(ctx, (*database).view, func(tx *bbolt.Tx) error {
		if bucket := tx.Bucket(j.hashesBucket()); bucket != nil {
			j.countRead(tx)
			copy(page.Sums, bucket.Get(pageKey(path, id, index)))
		}
		return nil
	})
	return page.From(index), err
}

func (j *Journal) hashesBucket() []byte { return append([]byte(hashesPrefix), j.bucket...) }

func pageKey(path, id string, index int64) []byte {
	return binary.BigEndian.AppendUint64([]byte(path+"\x00"+id+"\x00"), uint64(index/pageChunks))
}

// hashedIDs returns the generations whose hashes may still be needed.
func hashedIDs(e *model.Entry) (ids []string) {
	if e.Hashed && e.State != model.Failed {
		ids = append(ids, e.ID)
	}
	if e.Base != nil && !e.HasArrived() {
		ids = append(ids, e.Base.ID)
	}
	return ids
}

// updateHashes stores e's new hashes, and drops those that only the entry which it replaces needed.
func (j *Journal) updateHashes(tx *bbolt.Tx, old, e *model.Entry) error {
	if keep := hashedIDs(e); !slices.Equal(keep, hashedIDs(old)) {
		if err := j.dropHashes(tx, e.Path, keep); err != nil {
			return err
		}
	}
	for h := e.NewHashes; h.First < h.End(); {
		bucket, err := tx.CreateBucketIfNotExists(j.hashesBucket())
		if err != nil {
			return err
		}
		key, within := pageKey(e.Path, e.ID, h.First), h.First%pageChunks
		count, stored := min(h.End()-h.First, pageChunks-within), bucket.Get(key)
		page := make([]byte, max(int64(len(stored)), (within+count)*sha256.Size))
		copy(page, stored)
		copy(page[within*sha256.Size:], h.Sums[:count*sha256.Size])
		if err := bucket.Put(key, page); err != nil {
			return err
		}
		h = h.From(h.First + count)
	}
	return nil
}

// dropHashes deletes the hashes of a path's generations, except those with the given ids.
func (j *Journal) dropHashes(tx *bbolt.Tx, path string, keep []string) error {
	bucket := tx.Bucket(j.hashesBucket())
	if bucket == nil {
		return nil
	}
	var keys [][]byte // collected first, since a deletion moves the cursor
	prefix, cursor := []byte(path+"\x00"), bucket.Cursor()
	for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
		if id, _, _ := bytes.Cut(key[len(prefix):], []byte{0}); !slices.Contains(keep, string(id)) {
			keys = append(keys, bytes.Clone(key))
		}
	}
	for _, key := range keys {
		if err := bucket.Delete(key); err != nil {
			return err
		}
	}
	return nil
}
