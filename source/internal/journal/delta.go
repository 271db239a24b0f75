package journal

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"

	"go.etcd.io/bbolt"

	"chunkline/source/internal/model"
)

// Signatures have a bucket of their own, so that reading an entry costs the same for a file of any size. A key is the
// path, a zero byte, the generation's id, a zero byte, and one of the suffixes below. Entries of version 3 have pages
// of their chunks' SHA-256 sums there, with an eight-byte suffix. Those are not read, and go as a signature does.
//
// A second bucket finds paths by the features of their signatures. Its keys are the feature, the generation's age and
// the path. The formats of both belong to entryVersion.
//
// A signature that is missing or wrong cannot damage a file. It only decides what a recipe asks for, and the worker
// checks the result against the SHA-256 of the new chunk.
const (
	hashesPrefix   = "hashes/" // and the name of the entries' bucket
	featuresPrefix = "features/"
	outlineSuffix  = "outline" // a model.Outline
	sumsSuffix     = "sums"

	// pathsPerFeature bounds what Resembling finds for a feature that many files have.
	pathsPerFeature = 4
	featureKeySize  = 8 + 8
)

// Signature returns a generation's signature, which has no Sums if the journal lacks it.
func (j *Journal) Signature(ctx context.Context, path, id string) (sig model.Signature, err error) {
	err = j.transact(ctx, (*database).view, func(tx *bbolt.Tx) error {
		if outline, ok := (Bases{j, tx}).Outline(path, id); ok {
			defer releasePages(tx)
			sig = model.Signature{Outline: outline, Sums: bytes.Clone(tx.Bucket(j.hashesBucket()).Get(hashKey(path, id, sumsSuffix)))}
		}
		return nil
	})
	return sig, err
}

// Bases is a view of the generations that have signatures, which lasts for one call of Begin's function.
type Bases struct {
	journal *Journal
	tx      *bbolt.Tx
}

// Entry is Journal.Get. An entry that cannot be read offers no base, and fails whoever sends its own path.
func (b Bases) Entry(path string) model.Entry {
	e, _ := b.journal.get(b.tx, path)
	return e
}

// Outline returns what is known of a generation's signature, and whether the journal has that.
func (b Bases) Outline(path, id string) (outline model.Outline, ok bool) {
	bucket := b.tx.Bucket(b.journal.hashesBucket())
	if bucket == nil {
		return outline, false
	}
	err := json.Unmarshal(bucket.Get(hashKey(path, id, outlineSuffix)), &outline)
	return outline, err == nil
}

// Resembling returns the paths whose signatures have one of the features, and of many the newest.
func (b Bases) Resembling(features []uint64) (paths []string) {
	bucket := b.tx.Bucket(b.journal.featuresBucket())
	if bucket == nil {
		return nil
	}
	cursor := bucket.Cursor()
	for _, feature := range features {
		prefix := binary.BigEndian.AppendUint64(nil, feature)
		key, _ := cursor.Seek(prefix)
		for n := 0; n < pathsPerFeature && len(key) > featureKeySize && bytes.HasPrefix(key, prefix); n++ {
			paths = append(paths, string(key[featureKeySize:]))
			key, _ = cursor.Next()
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Lend notes that a generation is the base of another path.
func (b Bases) Lend(path, id string) error {
	outline, ok := b.Outline(path, id)
	if !ok || outline.Lent {
		return nil
	}
	outline.Lent = true
	return putOutline(b.tx.Bucket(b.journal.hashesBucket()), path, id, &outline)
}

func (j *Journal) hashesBucket() []byte   { return append([]byte(hashesPrefix), j.bucket...) }
func (j *Journal) featuresBucket() []byte { return append([]byte(featuresPrefix), j.bucket...) }

func hashKey(path, id, suffix string) []byte { return []byte(path + "\x00" + id + "\x00" + suffix) }

func featureKeys(path string, outline *model.Outline) (keys [][]byte) {
	for _, feature := range outline.Features() {
		key := binary.BigEndian.AppendUint64(nil, feature)
		keys = append(keys, append(binary.BigEndian.AppendUint64(key, ^uint64(outline.Created.UnixNano())), path...))
	}
	return keys
}

func putOutline(bucket *bbolt.Bucket, path, id string, outline *model.Outline) error {
	value, err := json.Marshal(outline)
	if err != nil {
		return err
	}
	return bucket.Put(hashKey(path, id, outlineSuffix), value)
}

// signedIDs returns the generations of an entry's path whose signatures may still be needed.
func signedIDs(e *model.Entry) (ids []string) {
	if e.Hashed {
		ids = append(ids, e.ID)
	}
	if e.Base != nil && !e.HasArrived() {
		ids = append(ids, e.Base.ID)
	}
	if e.Spared != nil {
		ids = append(ids, e.Spared.ID)
	}
	return ids
}

// updateSignatures stores e's new signature, and drops those that only the entry which it replaces needed.
func (j *Journal) updateSignatures(tx *bbolt.Tx, old, e *model.Entry) error {
	if keep := signedIDs(e); !slices.Equal(keep, signedIDs(old)) {
		if err := j.dropSignatures(tx, e.Path, keep); err != nil {
			return err
		}
	}
	sig := e.NewSignature
	if _, stored := (Bases{j, tx}).Outline(e.Path, e.ID); sig == nil || stored {
		return nil
	}
	bucket, err := tx.CreateBucketIfNotExists(j.hashesBucket())
	if err != nil {
		return err
	}
	features, err := tx.CreateBucketIfNotExists(j.featuresBucket())
	if err != nil {
		return err
	}
	for _, key := range featureKeys(e.Path, &sig.Outline) {
		err = errors.Join(err, features.Put(key, nil))
	}
	return errors.Join(err, putOutline(bucket, e.Path, e.ID, &sig.Outline), bucket.Put(hashKey(e.Path, e.ID, sumsSuffix), sig.Sums))
}

// dropSignatures deletes the signatures of a path's generations, except those with the given ids.
func (j *Journal) dropSignatures(tx *bbolt.Tx, path string, keep []string) (err error) {
	bucket, features := tx.Bucket(j.hashesBucket()), tx.Bucket(j.featuresBucket())
	if bucket == nil {
		return nil
	}
	var keys [][]byte // collected first, since a deletion moves the cursor
	prefix, cursor := []byte(path+"\x00"), bucket.Cursor()
	for key, value := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, value = cursor.Next() {
		id, suffix, _ := bytes.Cut(key[len(prefix):], []byte{0})
		if slices.Contains(keep, string(id)) {
			continue
		}
		keys = append(keys, bytes.Clone(key))
		if outline := new(model.Outline); string(suffix) == outlineSuffix && features != nil && json.Unmarshal(value, outline) == nil {
			for _, key := range featureKeys(path, outline) {
				err = errors.Join(err, features.Delete(key))
			}
		}
	}
	for _, key := range keys {
		err = errors.Join(err, bucket.Delete(key))
	}
	return err
}
