package journal

import (
	"bytes"
	"context"

	"go.etcd.io/bbolt"
)

// Get returns the entry of a path, or the zero Entry.
func (j *Journal) Get(ctx context.Context, path string) (Entry, error) {
	var e Entry
	err := j.transact(ctx, (*database).view, func(tx *bbolt.Tx) (err error) {
		j.countRead(tx)
		e, err = get(tx.Bucket(j.bucket), path)
		return err
	})
	return e, err
}

// Unfinished returns the entries whose state is Sending.
func (j *Journal) Unfinished(ctx context.Context) ([]Entry, error) {
	return j.search(ctx, []byte(Sending), func(e Entry) bool { return e.State == Sending })
}

// Select returns the entries that match.
func (j *Journal) Select(ctx context.Context, match func(Entry) bool) ([]Entry, error) {
	return j.search(ctx, nil, match)
}

// InKafka calls visit with each entry whose records in that topic a pipeline may still need.
func (j *Journal) InKafka(ctx context.Context, topicID string, visit func(Entry)) error {
	_, err := j.search(ctx, []byte(`"positions"`), func(e Entry) bool {
		if e.InKafka() && e.TopicID == topicID {
			visit(e)
		}
		return false
	})
	return err
}

// search decodes only the entries whose JSON contains substring, which is much faster than decoding all.
func (j *Journal) search(ctx context.Context, substring []byte, match func(Entry) bool) ([]Entry, error) {
	var entries []Entry
	err := j.transact(ctx, (*database).view, func(tx *bbolt.Tx) error {
		return tx.Bucket(j.bucket).ForEach(func(key, value []byte) error {
			if j.countRead(tx); !bytes.Contains(value, substring) {
				return nil
			}
			e, err := decode(key, value)
			if err == nil && match(e) {
				entries = append(entries, e)
			}
			return err
		})
	})
	return entries, err
}

// Update replaces the entry of each path, in one durable transaction, with what
// change makes of it. change gets the path's index, and the zero Entry for an
// unknown path; an entry without a Path is not stored.
func (j *Journal) Update(ctx context.Context, paths []string, change func(i int, old Entry) Entry) error {
	return j.transact(ctx, (*database).update, func(tx *bbolt.Tx) error {
		bucket := tx.Bucket(j.bucket)
		for i, path := range paths {
			j.countRead(tx)
			old, err := get(bucket, path)
			if err != nil {
				return err
			}
			if e := change(i, old); e.Path != "" {
				if err := put(bucket, e); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// countRead counts an entry that was read, and now and then releases the pages that reading has mapped.
func (j *Journal) countRead(tx *bbolt.Tx) {
	if j.reads.Add(1)%releaseEvery == 0 {
		releasePages(tx)
	}
}
