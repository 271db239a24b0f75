package journal

import (
	"context"
	"encoding/json"
	"fmt"

	"go.etcd.io/bbolt"

	"chunkline/source/internal/model"
)

// sitesKey, with the bucket's name, holds a model.Sites. Its format belongs to entryVersion.
const sitesKey = "sites/"

// Sites returns what the sender remembers of the roster.
func (j *Journal) Sites(ctx context.Context) (sites model.Sites, err error) {
	err = j.transact(ctx, (*database).view, func(tx *bbolt.Tx) error {
		value := tx.Bucket([]byte(metaBucket)).Get(j.sitesKey())
		if value == nil {
			return nil
		}
		if err := json.Unmarshal(value, &sites); err != nil {
			return damaged(fmt.Errorf("the roster: %w", err))
		}
		return nil
	})
	return sites, err
}

// SaveSites replaces what Sites returns.
func (j *Journal) SaveSites(ctx context.Context, sites *model.Sites) error {
	return j.transact(ctx, (*database).update, func(tx *bbolt.Tx) error {
		value, err := json.Marshal(sites)
		if err != nil {
			return fmt.Errorf("the roster: %w", err)
		}
		return tx.Bucket([]byte(metaBucket)).Put(j.sitesKey(), value)
	})
}

func (j *Journal) sitesKey() []byte { return append([]byte(sitesKey), j.bucket...) }
