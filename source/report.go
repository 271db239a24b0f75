package source

import (
	"log/slog"
	"sync"

	"chunkline/source/chunk"
	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
)

// results counts outcomes and passes them to the caller one at a time.
type results struct {
	onResult, onReceipt func(Result)

	mu           sync.Mutex
	sent, failed int
	unpublished  int // of the sent
	last         Result

	// Only the goroutine that finds the files uses these.
	unchanged, links int
	firstLink        string
}

// logSkipped says how many files were left out on purpose.
func (r *results) logSkipped(log *slog.Logger) {
	if r.unchanged > 0 {
		log.Info("skipped files that are published and unchanged", "files", r.unchanged)
	}
	if r.links > 0 {
		log.Info("skipped symbolic links", "links", r.links, "first", r.firstLink)
	}
}

func (r *results) report(o transfer.Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if o.Err == nil {
		r.sent++
	} else {
		r.failed++
	}
	o.Generation.Path = o.File.Path
	r.last = Result{Generation: o.Generation, File: o.File.Local(), Size: o.File.Version.Size, Err: o.Err, Asked: o.ReceiptRequested}
	if !o.ReceiptRequested {
		r.last.Omitted = o.Omitted
	}
	if r.onResult != nil {
		r.onResult(r.last)
	}
}

// retract takes back the count of a file that was sent, and is about to be reported again.
func (r *results) retract() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent--
}

func (r *results) reportReceipt(f tree.File, g chunk.Generation, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.unpublished++
	}
	r.last = Result{Generation: g, File: f.Local(), Size: f.Version.Size, Err: err}
	if r.onReceipt != nil {
		r.onReceipt(r.last)
	}
}

// progressMeter passes progress to the caller one call at a time.
type progressMeter struct {
	onProgress func(Progress)

	mu       sync.Mutex
	progress Progress
}

func (m *progressMeter) advance(bytes int64) {
	if m.onProgress == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.progress.Done += bytes
	// Files may have grown since they were counted.
	m.progress.Total = max(m.progress.Total, m.progress.Done)
	m.onProgress(m.progress)
}
