package journal

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/bbolt"

	"chunkline/source/internal/model"
)

const (
	prunedKey  = "pruned/" // and the bucket's name
	pruneEvery = 24 * time.Hour
	pruneStep  = 2000 // entries a transaction, which bounds its memory

	// retention is how long the entry of a missing file is kept. It must outlast an unmounted file system, whose
	// files would otherwise all be sent again, and a clock that steps back.
	retention = 14 * 24 * time.Hour
)

// Prune forgets the entries whose files have not been present for two weeks.
// It does nothing if it has run within a day.
func (j *Journal) Prune(ctx context.Context, now time.Time, present func(path string) bool) error {
	var next []byte
	err := j.transact(ctx, (*database).update, func(tx *bbolt.Tx) error {
		meta, key := tx.Bucket([]byte(metaBucket)), append([]byte(prunedKey), j.bucket...)
		if last, err := time.Parse(time.RFC3339, string(meta.Get(key))); err == nil && now.Sub(last).Abs() < pruneEvery {
			return nil
		}
		next = []byte{}
		return meta.Put(key, []byte(now.UTC().Format(time.RFC3339)))
	})
	for next != nil && err == nil && ctx.Err() == nil {
		err = j.transact(ctx, (*database).update, func(tx *bbolt.Tx) (err error) {
			defer releasePages(tx)
			next, err = j.prune(tx, next, now, present)
			return err
		})
	}
	return err
}

// prune takes one step and returns the key at which to go on, or nil.
func (j *Journal) prune(tx *bbolt.Tx, from []byte, now time.Time, present func(string) bool) ([]byte, error) {
	var entries []model.Entry
	bucket := tx.Bucket(j.bucket)
	cursor := bucket.Cursor()
	key, value := cursor.Seek(from)
	for ; key != nil && len(entries) < pruneStep; key, value = cursor.Next() {
		e, err := j.decode(tx.Bucket([]byte(metaBucket)), key, value)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	next := append([]byte(nil), key...)

	for _, e := range entries {
		var err error
		switch here := !e.Mirrored() && present(e.Path); {
		case e.Mirrored() && e.Missing.IsZero(): // its mirror says when it no longer lists it
		case here && !e.Missing.IsZero():
			e.Missing = time.Time{}
			err = j.put(tx, &e)
		case here:
		case e.Missing.IsZero() || e.Missing.After(now):
			e.Missing = now
			err = j.put(tx, &e)
		case now.Sub(e.Missing) > retention:
			err = errors.Join(bucket.Delete([]byte(e.Path)), j.dropSignatures(tx, e.Path, nil))
		}
		if err != nil {
			return nil, err
		}
	}
	return next, nil
}
