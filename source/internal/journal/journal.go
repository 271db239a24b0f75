// Package journal is the sender's durable state, kept in a bbolt file. For each topic and path it holds the newest
// generation and how much of it Kafka has acknowledged, so that a restarted sender can resume. What is stored is
// model.Entry. journal.go opens and shares the file, and entry.go and receipts.go encode. delta.go keeps the
// signatures, sites.go the roster, and origin.go says which entries count for the topic in use.
// view.go reads a journal that a sender holds.
package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"

	"chunkline/source/internal/model"
)

const (
	version     = 1
	metaBucket  = "meta"
	versionKey  = "version"
	topicBucket = "topic/" // and the topic's name

	lockTimeout  = 200 * time.Millisecond
	longWait     = 30 * time.Second
	releaseEvery = 2048 // entries read
)

// The names of the journals in a state directory.
const (
	SendFile  = "send.db"
	WatchFile = "watch.db"
)

// ErrLocked means that another process holds the journal.
var ErrLocked = errors.New("is in use by another process")

// Journal is the entries of one topic in a journal file.
type Journal struct {
	file     string
	bucket   []byte
	held     *database    // nil if the file is shared
	log      *slog.Logger // is told of long waits for a shared file
	sharedMu sync.Mutex   // spares this process's own goroutines the polling for a shared file
	reads    atomic.Int64

	signers atomic.Pointer[signers]

	bound         atomic.Pointer[origins] // nil until Bind or Assume
	requireOrigin bool
}

// OpenExclusive opens a journal for this process alone, or fails with ErrLocked.
func OpenExclusive(ctx context.Context, file, topic string) (*Journal, error) {
	return openLocked(ctx, file, topic, false, (*database).update)
}

// OpenShared opens a journal that other processes use at the same time. It is locked
// only for the length of each transaction, which waits its turn until its context ends.
func OpenShared(ctx context.Context, file, topic string, log *slog.Logger) (*Journal, error) {
	j := &Journal{file: file, bucket: []byte(topicBucket + topic), log: log}
	if err := j.transact(ctx, (*database).update, j.prepare); err != nil {
		return nil, err
	}
	return j, nil
}

// OpenReadOnly opens a journal for reading only. It fails with ErrLocked, or with
// fs.ErrNotExist if there is none for the topic.
func OpenReadOnly(ctx context.Context, file, topic string) (*Journal, error) {
	if info, err := os.Stat(file); err == nil && info.Size() == 0 { // an empty file holds no journal yet
		return nil, os.ErrNotExist
	}
	j, err := openLocked(ctx, file, topic, true, (*database).view)
	if errors.Is(err, bbolterrors.ErrTxNotWritable) { // prepare tried to create the topic's bucket
		return nil, os.ErrNotExist
	}
	return j, err
}

func openLocked(ctx context.Context, file, topic string, readOnly bool, run mode) (*Journal, error) {
	db, err := openDatabase(file, readOnly)
	if err != nil {
		return nil, fmt.Errorf("journal %s: %w", file, err)
	}
	j := &Journal{file: file, bucket: []byte(topicBucket + topic), held: db}
	if err := j.transact(ctx, run, j.prepare); err != nil {
		return nil, errors.Join(err, db.close())
	}
	return j, nil
}

// Close releases the journal.
func (j *Journal) Close() error {
	if j.held == nil {
		return nil
	}
	return j.held.close()
}

// mode is a database's view or update.
type mode func(*database, func(*bbolt.Tx) error) error

func (j *Journal) transact(ctx context.Context, run mode, body func(*bbolt.Tx) error) error {
	var err error
	if j.held != nil {
		err = run(j.held, body)
	} else {
		err = j.transactShared(ctx, run, body)
	}
	// No caller uses a bucket's key for a value or the reverse, so this error means that the file is corrupt.
	if errors.Is(err, bbolterrors.ErrIncompatibleValue) {
		err = damaged(err)
	}
	if err != nil {
		return fmt.Errorf("journal %s: %w", j.file, err)
	}
	return nil
}

// transactShared opens the shared file, waiting for its lock, runs one transaction and closes the file again.
func (j *Journal) transactShared(ctx context.Context, run mode, body func(*bbolt.Tx) error) error {
	j.sharedMu.Lock()
	defer j.sharedMu.Unlock()
	db, err := openDatabase(j.file, false)
	for logged := time.Now(); errors.Is(err, ErrLocked) && ctx.Err() == nil; db, err = openDatabase(j.file, false) {
		if time.Since(logged) > longWait {
			j.log.Warn("waiting for other runs to release the journal", "file", j.file)
			logged = time.Now()
		}
	}
	if errors.Is(err, ErrLocked) {
		return fmt.Errorf("%w: %w", err, context.Cause(ctx))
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
	return errors.Join(err, db.close())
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
		return unknownVersion(found)
	}
	if tx.Bucket(j.bucket) != nil {
		return nil
	}
	_, err := tx.CreateBucket(j.bucket)
	return err
}

func unknownVersion(found string) error {
	return fmt.Errorf("has format version %q, and this release reads version %d; use a newer chunkline or another state directory", found, version)
}

// Get returns the entry of a path, or the zero Entry.
func (j *Journal) Get(ctx context.Context, path string) (model.Entry, error) {
	entries, err := j.GetAll(ctx, []string{path})
	return entries[0], err
}

// GetAll is Get for many paths, in one transaction.
func (j *Journal) GetAll(ctx context.Context, paths []string) ([]model.Entry, error) {
	entries := make([]model.Entry, len(paths))
	err := j.transact(ctx, (*database).view, func(tx *bbolt.Tx) (err error) {
		for i := 0; err == nil && i < len(paths); i++ {
			entries[i], err = j.get(tx, paths[i])
		}
		return err
	})
	return entries, err
}

// Snapshot reads every entry, and returns a GetAll that works after the journal is closed.
func (j *Journal) Snapshot(ctx context.Context) (getAll func(context.Context, []string) ([]model.Entry, error), err error) {
	all := map[string]model.Entry{}
	err = j.each(ctx, "", "", func(e model.Entry) { all[e.Path] = e })
	return func(_ context.Context, paths []string) (entries []model.Entry, _ error) {
		for _, path := range paths {
			entries = append(entries, all[path])
		}
		return entries, nil
	}, err
}

// Unfinished returns the entries whose state is Sending.
func (j *Journal) Unfinished(ctx context.Context) ([]model.Entry, error) {
	return j.search(ctx, string(model.Sending), func(e model.Entry) bool { return e.State == model.Sending })
}

// Select returns the entries that match.
func (j *Journal) Select(ctx context.Context, match func(model.Entry) bool) ([]model.Entry, error) {
	return j.search(ctx, "", match)
}

// InKafka calls visit with each entry whose records in that topic a pipeline may still need.
func (j *Journal) InKafka(ctx context.Context, topicID string, visit func(model.Entry)) error {
	return j.each(ctx, "", `"positions"`, func(e model.Entry) {
		if e.InKafka() && e.TopicID == topicID {
			visit(e)
		}
	})
}

// Dates returns the date of each file that was sent under one, by Date.File. Of several files that have had one
// name, the one that was sent last counts.
func (j *Journal) Dates(ctx context.Context) (map[string]model.Date, error) {
	dates, created := map[string]model.Date{}, map[string]time.Time{}
	return dates, j.each(ctx, "", `"date"`, func(e model.Entry) {
		if name := e.Date.File; name != "" && !e.Created.Before(created[name]) {
			dates[name], created[name] = e.Date, e.Created
		}
	})
}

// Newest returns the latest creation time of the generations whose paths begin with prefix and count. It passes
// over those that are misdated.
func (j *Journal) Newest(ctx context.Context, prefix string, counts func(path string) bool) (newest time.Time, err error) {
	now := time.Now()
	err = j.each(ctx, prefix, "", func(e model.Entry) {
		if e.Created.After(newest) && !e.Misdated(now) && counts(e.Path) {
			newest = e.Created
		}
	})
	return newest, err
}

// Below calls visit with each entry whose path begins with prefix. visit must not use the journal.
func (j *Journal) Below(ctx context.Context, prefix string, visit func(model.Entry)) error {
	return j.each(ctx, prefix, "", visit)
}

// WithLocalNames is Below for the entries that have a local name.
func (j *Journal) WithLocalNames(ctx context.Context, visit func(model.Entry)) error {
	return j.each(ctx, "", `"local"`, visit)
}

func (j *Journal) search(ctx context.Context, substring string, match func(model.Entry) bool) (found []model.Entry, err error) {
	err = j.each(ctx, "", substring, func(e model.Entry) {
		if match(e) {
			found = append(found, e)
		}
	})
	return found, err
}

// each visits the entries whose paths begin with prefix. It decodes only those whose JSON contains substring, which
// is much faster than decoding all.
func (j *Journal) each(ctx context.Context, prefix, substring string, visit func(model.Entry)) error {
	return j.transact(ctx, (*database).view, func(tx *bbolt.Tx) error {
		cursor := tx.Bucket(j.bucket).Cursor()
		for key, value := cursor.Seek([]byte(prefix)); key != nil && bytes.HasPrefix(key, []byte(prefix)); key, value = cursor.Next() {
			if j.countRead(tx); !bytes.Contains(value, []byte(substring)) {
				continue
			}
			e, err := j.read(tx, key, value)
			if err != nil {
				return err
			}
			visit(e)
		}
		return nil
	})
}

// Update replaces the entry of each path, in one durable transaction, with what
// change makes of it. change gets the path's index, and the zero Entry for an
// unknown path; an entry without a Path is not stored.
func (j *Journal) Update(ctx context.Context, paths []string, change func(i int, old model.Entry) model.Entry) error {
	return j.Begin(ctx, paths, func(i int, old model.Entry, _ Bases) model.Entry { return change(i, old) })
}

// Begin is Update for new generations, which may need bases.
func (j *Journal) Begin(ctx context.Context, paths []string, change func(i int, old model.Entry, bases Bases) model.Entry) error {
	return j.transact(ctx, (*database).update, func(tx *bbolt.Tx) error {
		for i, path := range paths {
			old, err := j.get(tx, path)
			if err != nil {
				return err
			}
			if e := change(i, old, Bases{j, tx}); e.Path != "" {
				if err := errors.Join(j.put(tx, &e), j.updateSignatures(tx, &old, &e)); err != nil {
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
