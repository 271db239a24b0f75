package journal

import (
	"encoding/json"
	"fmt"

	"go.etcd.io/bbolt"

	"chunkline/source/internal/model"
)

// entryVersion 2 added SHA256, Writer and Positions, and 3 added Skipped, Date, Unsettled, KeysID, BrokersID and
// what deltas and markers need. 4 added ClusterID, Closed, DirModes, Earlier, Secret, Descent, Piped, Kept, Span, Local,
// Truncated, Resending, Folder, Receipts, Removed, Spared, Streamed and CRC, signatures, and the records of origins and sites. An entry
// without a version has version 1. Entries have a version apart from the file's, so that none need be rewritten
// when the sender is upgraded.
const entryVersion = 4

// get returns the zero Entry for an unknown path.
func (j *Journal) get(tx *bbolt.Tx, path string) (model.Entry, error) {
	j.countRead(tx)
	value := tx.Bucket(j.bucket).Get([]byte(path))
	if value == nil {
		return model.Entry{}, nil
	}
	return j.read(tx, []byte(path), value)
}

// storedEntry is an entry as the journal has it.
type storedEntry struct {
	model.Entry
	storedReceipts
}

func (j *Journal) decode(meta getter, key, value []byte) (_ model.Entry, err error) {
	e := storedEntry{Entry: model.Entry{Path: string(key)}}
	if err := json.Unmarshal(value, &e); err != nil {
		return model.Entry{}, damaged(fmt.Errorf("entry of %.1024q: %w", key, err))
	}
	if e.Version > entryVersion {
		return model.Entry{}, fmt.Errorf("entry of %.1024q has format version %d, and this release reads up to version %d; use a newer chunkline or another state directory", key, e.Version, entryVersion)
	}
	e.Receipts, err = j.unpackReceipts(meta, e.storedReceipts)
	return e.Entry, err
}

func (j *Journal) put(tx *bbolt.Tx, e *model.Entry) (err error) {
	stored := storedEntry{Entry: *e}
	stored.Version = entryVersion
	if stored.storedReceipts, err = j.packReceipts(tx, e.Receipts); err != nil {
		return err
	}
	value, err := json.Marshal(&stored)
	if err != nil {
		return fmt.Errorf("entry of %q: %w", e.Path, err)
	}
	return tx.Bucket(j.bucket).Put([]byte(e.Path), value)
}
