package journal

import (
	"bytes"
	"context"
	"time"

	"go.etcd.io/bbolt"
)

// Newest returns the latest creation time of the generations whose paths begin with prefix and count. It passes
// over those that are misdated.
func (j *Journal) Newest(ctx context.Context, prefix string, counts func(path string) bool) (newest time.Time, err error) {
	now := time.Now()
	err = j.transact(ctx, (*database).view, func(tx *bbolt.Tx) error {
		cursor := tx.Bucket(j.bucket).Cursor()
		for key, value := cursor.Seek([]byte(prefix)); key != nil && bytes.HasPrefix(key, []byte(prefix)); key, value = cursor.Next() {
			j.countRead(tx)
			e, err := decode(key, value)
			if err != nil {
				return err
			}
			if e.Created.After(newest) && !e.Misdated(now) && counts(e.Path) {
				newest = e.Created
			}
		}
		return nil
	})
	return newest, err
}
