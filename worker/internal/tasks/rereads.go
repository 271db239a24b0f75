package tasks

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
)

const (
	// freeRereads is how often the same chunks are read from Kafka again before each further time must wait.
	freeRereads = 3
	// maxRereadPause bounds that wait, which begins at a lease period and doubles.
	maxRereadPause = 15 * time.Minute
)

var errRereadPaused = errors.New("its staged data keeps being lost, or cannot be stored")

// rereads paces the restores of chunks that are lost again and again. The ledger cannot: it
// forgets a path's backoff with each restore that succeeds. It is safe for concurrent use.
type rereads struct {
	// comparing is set while a merge reads a chunk again, which one does at a time.
	comparing atomic.Bool

	mu    sync.Mutex
	files map[chunk.Generation]*rereadFile
}

type rereadFile struct {
	chunks  wire.Ranges // that have been read again
	repeats int
	last    time.Time
	cause   error // why the last restore could not store them, if it could not
}

// check fails while it is too early to read any of the chunks once more.
func (r *rereads) check(g chunk.Generation, wanted wire.Ranges, now time.Time, lease time.Duration) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.files[g]
	if f == nil || f.repeats+1 < freeRereads || len(f.chunks.Intersect(wanted)) == 0 {
		return nil
	}
	next := f.last.Add(min(lease<<min(f.repeats+1-freeRereads, 16), maxRereadPause))
	if !now.Before(next) {
		return nil
	}
	err := fmt.Errorf("%w; after %d rereads from Kafka the next waits until %s", errRereadPaused, f.repeats+1, next.UTC().Format(time.RFC3339))
	if f.cause != nil {
		return fmt.Errorf("%w: %w", err, f.cause)
	}
	return err
}

// note records that chunks were read again, and why they could not be stored, if so.
func (r *rereads) note(g chunk.Generation, read wire.Ranges, now time.Time, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.files, func(_ chunk.Generation, f *rereadFile) bool { return now.Sub(f.last) > 2*maxRereadPause })
	f := r.files[g]
	if f == nil {
		f = &rereadFile{}
		r.files[g] = f
	}
	if len(f.chunks.Intersect(read)) > 0 {
		f.repeats++
	}
	f.chunks, f.last, f.cause = f.chunks.Union(read), now, cause
}
