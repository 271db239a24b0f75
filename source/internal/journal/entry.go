package journal

import (
	"encoding/json"
	"fmt"

	"go.etcd.io/bbolt"

	"chunkline/source/internal/model"
)

// entryVersion 2 added SHA256, Writer and Positions, and 3 added Skipped, Date, Unsettled, KeysID, BrokersID and
// what deltas and markers need. 4 added ClusterID, Closed, DirModes, Earlier, Secret, Descent, Piped and Kept,
// and the record of origins. An entry without a version has version 1. Entries have a version apart from the file's, so that none need be
// rewritten when the sender is upgraded.
const entryVersion = 4

// get returns the zero Entry for an unknown path.
func (j *Journal) get(tx *bbolt.Tx, path string) (model.Entry, error) {
	j.countRead(tx)
	value := tx.Bucket(j.bucket).Get([]byte(path))
	if value == nil {
		return model.Entry{}, nil
	}
	return j.read([]byte(path), value)
}

func decode(key, value []byte) (model.Entry, error) {
	e := model.Entry{Path: string(key)}
	if err := json.Unmarshal(value, &e); err != nil {
		return model.Entry{}, damaged(fmt.Errorf("entry of %.1024q: %w", key, err))
	}
	if e.Version > entryVersion {
		return model.Entry{}, fmt.Errorf("entry of %.1024q has format version %d, and this release reads up to version %d; use a newer chunkline or another state directory", key, e.Version, entryVersion)
	}
	return e, nil
}

func put(bucket *bbolt.Bucket, e model.Entry) error {
	e.Version = entryVersion
	value, err := json.Marshal(e)
	if err != nil {
		return fmt.Errorf("entry of %q: %w", e.Path, err)
	}
	return bucket.Put([]byte(e.Path), value)
}
