package source

import (
	"context"
	"fmt"
	"sync"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/receipt"
)

const (
	// recordEvery bounds both how often receipts sync the journal and how many a crash forgets.
	recordEvery = 100 * time.Millisecond
	// lastRecordTimeout is how long a run that was stopped still waits for the journal.
	lastRecordTimeout = 2 * time.Second
)

// recorder journals the receipts of Send's published files, many in one write.
type recorder struct {
	journal *journal.Journal

	writing sync.Mutex // is held for the whole of a write

	mu      sync.Mutex
	pending []published
}

type published struct {
	generation chunk.Generation
	answers    receipt.Answers
}

// add queues the receipts of a generation that the journal has as sent. It does not block.
func (r *recorder) add(g chunk.Generation, answers receipt.Answers) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = append(r.pending, published{g, answers})
}

// start writes receipts until stop is called, which writes the rest. What a write fails to store is left for the
// next, so only the error of the last one matters.
func (r *recorder) start(ctx context.Context) (stop func() error) {
	writing, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(recordEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				_ = r.write(writing)
			case <-writing.Done():
				return
			}
		}
	})
	return func() error {
		cancel()
		running.Wait()
		last := ctx
		if ctx.Err() != nil {
			var release func()
			last, release = context.WithTimeout(context.WithoutCancel(ctx), lastRecordTimeout)
			defer release()
		}
		if err := r.write(last); err != nil {
			return fmt.Errorf("receipts were not recorded, so the next run sends those files again: %w", err)
		}
		return nil
	}
}

func (r *recorder) write(ctx context.Context) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.mu.Lock()
	batch := r.pending
	r.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	paths := make([]string, len(batch))
	for i, p := range batch {
		paths[i] = p.generation.Path
	}
	err := r.journal.Update(ctx, paths, func(i int, e journal.Entry) journal.Entry {
		if p := batch[i]; e.ID == p.generation.ID && e.State == journal.Sent { // unless another run has replaced it
			e.Published, e.Skipped, e.Positions = p.answers.Published, p.answers.Skipped, nil
		}
		return e
	})
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.pending = r.pending[len(batch):]
	}
	return err
}
