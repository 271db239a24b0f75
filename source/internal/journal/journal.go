// Package journal is the sender's memory: for each topic and path, the newest
// generation and how much of it Kafka has acknowledged.
package journal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"
)

const (
	version     = 1
	metaBucket  = "meta"
	versionKey  = "version"
	topicBucket = "topic/" // and the topic's name

	lockTimeout = 200 * time.Millisecond
)

// ErrLocked means that another process holds the journal.
var ErrLocked = errors.New("is in use by another process")

// Journal is the entries of one topic in a journal file.
type Journal struct {
	file   string
	bucket []byte
	held   *bbolt.DB  // nil if the file is shared
	turn   sync.Mutex // spares this process's own goroutines the polling for a shared file
}

// Hold opens a journal for this process alone, or fails with ErrLocked.
func Hold(ctx context.Context, file, topic string) (*Journal, error) {
	db, err := open(file)
	if err != nil {
		return nil, fmt.Errorf("journal %s: %w", file, err)
	}
	j := &Journal{file: file, bucket: []byte(topicBucket + topic), held: db}
	if err := j.transact(ctx, (*bbolt.DB).Update, j.prepare); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return j, nil
}

// Share opens a journal that other processes use at the same time. It is
// locked only for the length of each transaction.
func Share(ctx context.Context, file, topic string) (*Journal, error) {
	j := &Journal{file: file, bucket: []byte(topicBucket + topic)}
	if err := j.transact(ctx, (*bbolt.DB).Update, j.prepare); err != nil {
		return nil, err
	}
	return j, nil
}

// Close releases the journal.
func (j *Journal) Close() error {
	if j.held == nil {
		return nil
	}
	return j.held.Close()
}

// Get returns the entry of a path, or the zero Entry.
func (j *Journal) Get(ctx context.Context, path string) (Entry, error) {
	var e Entry
	err := j.transact(ctx, (*bbolt.DB).View, func(tx *bbolt.Tx) (err error) {
		e, err = get(tx.Bucket(j.bucket), path)
		return err
	})
	return e, err
}

// Unfinished returns the entries whose state is Sending.
func (j *Journal) Unfinished(ctx context.Context) ([]Entry, error) {
	return j.Select(ctx, func(e Entry) bool { return e.State == Sending })
}

// Select returns the entries that match.
func (j *Journal) Select(ctx context.Context, match func(Entry) bool) ([]Entry, error) {
	var entries []Entry
	err := j.transact(ctx, (*bbolt.DB).View, func(tx *bbolt.Tx) error {
		return tx.Bucket(j.bucket).ForEach(func(key, value []byte) error {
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
	return j.transact(ctx, (*bbolt.DB).Update, func(tx *bbolt.Tx) error {
		bucket := tx.Bucket(j.bucket)
		for i, path := range paths {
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

// mode is bbolt's View or Update.
type mode func(*bbolt.DB, func(*bbolt.Tx) error) error

func (j *Journal) transact(ctx context.Context, run mode, body func(*bbolt.Tx) error) error {
	var err error
	if j.held != nil {
		err = run(j.held, body)
	} else {
		err = j.borrow(ctx, run, body)
	}
	if err != nil {
		return fmt.Errorf("journal %s: %w", j.file, err)
	}
	return nil
}

func (j *Journal) borrow(ctx context.Context, run mode, body func(*bbolt.Tx) error) error {
	j.turn.Lock()
	defer j.turn.Unlock()
	db, err := open(j.file)
	for errors.Is(err, ErrLocked) && ctx.Err() == nil {
		db, err = open(j.file)
	}
	if err != nil {
		return err
	}
	// Since the last transaction the file may have been removed or upgraded.
	err = run(db, func(tx *bbolt.Tx) error {
		if err := j.prepare(tx); err != nil {
			return err
		}
		return body(tx)
	})
	return errors.Join(err, db.Close())
}

func open(file string) (*bbolt.DB, error) {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return nil, err
	}
	db, err := bbolt.Open(file, 0o600, &bbolt.Options{Timeout: lockTimeout, NoStatistics: true})
	if errors.Is(err, bbolterrors.ErrTimeout) {
		return nil, ErrLocked
	}
	return db, err
}

// prepare checks the format's version and makes the buckets that are missing.
func (j *Journal) prepare(tx *bbolt.Tx) error {
	meta := tx.Bucket([]byte(metaBucket))
	if meta == nil {
		var err error
		if meta, err = tx.CreateBucket([]byte(metaBucket)); err != nil {
			return err
		}
		if err := meta.Put([]byte(versionKey), []byte(strconv.Itoa(version))); err != nil {
			return err
		}
	}
	if found := string(meta.Get([]byte(versionKey))); found != strconv.Itoa(version) {
		return fmt.Errorf("has format version %q, and this release reads version %d; use a newer chunkline or another state directory", found, version)
	}
	if tx.Bucket(j.bucket) != nil {
		return nil
	}
	_, err := tx.CreateBucket(j.bucket)
	return err
}
