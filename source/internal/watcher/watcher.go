// Package watcher decides which files of a directory are due to be sent. One goroutine, Run in watcher.go, owns
// all state; read that first. files.go follows each file from change to outcome, scan.go and notify.go find
// changes, receipts.go handles the pipelines' events, and verify.go rereads a file before it is moved or deleted.
// backlog.go follows files that do not come to rest, hold.go lets a version arrive before the next replaces it,
// markers.go keeps a marker until the rest of its directory is published, and dates.go keeps each file under one date.
// writers.go keeps a file that is open for writing, with the help of closings.go. measure.go reports how much is waiting.
package watcher

import (
	"container/list"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"chunkline/source/event"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
)

// tick is how long notifications are collected, so that a burst of them costs one stat of each file.
const tick = 50 * time.Millisecond

// Config is a watcher's settings.
type Config struct {
	Tree    tree.Tree
	Journal *journal.Journal
	MinAge  time.Duration
	MaxWait time.Duration // zero waits for ever
	// ClosedAfter is how long a file whose writers are invisible must be unchanged to count as closed. Zero is for ever.
	ClosedAfter time.Duration
	ScanEvery   time.Duration
	Log         *slog.Logger
	Receipts    *Receipts // nil if none are read

	// Notifier is the caller's to close. Survey and Run use it one after the other.
	Notifier *Notifier

	// CheckRoot, if set, is called before each scan and before files are handed out. Its error ends Run.
	CheckRoot func() error
	// OnFailure is called once for each file that cannot be sent.
	OnFailure func(transfer.Outcome)
	// OnWaiting, if set, is told after each scan how many files have long been kept waiting.
	OnWaiting func(files int)
	// OnBacklog, if set, is told every second what has yet to be sent.
	OnBacklog func(Backlog)
}

// Watcher follows a directory. All its state belongs to Run's goroutine.
type Watcher struct {
	cfg      Config
	batches  chan tree.Batch
	outcomes chan transfer.Outcome
	events   chan []event.Event
	missed   chan struct{}
	rewound  chan struct{}
	newTopic chan struct{}
	notifier *Notifier

	toVerify  [verifyQueues]verifyQueue
	verified  chan verified // has room for every queue's batch
	verifiers sync.WaitGroup

	files          map[string]*tracked
	dates          map[string]tree.Date // by name, of the files that were handed out under a date
	notified       map[string]struct{}  // since the last tick
	queue          list.List            // of waiting files, the longest quiet first
	held           list.List            // of waiting files that are at rest, but whose last version has no receipt
	writing        list.List            // of waiting files that are at rest, but open for writing
	markers        list.List            // of waiting markers that are due, but follow a file that has no receipt
	deadlines      list.List            // of files with unsent content, the earliest MaxWait deadline first
	backlog        list.List            // of files with unsent content, the oldest first
	interrupted    []tree.File          // begun by a session that has ended
	deferred       []event.Event        // early receipts, whose files have stopped being busy since the last tick
	batch          tree.Batch
	scans          uint64
	started        time.Time
	scanned        time.Time
	nextScan       time.Time
	pruned         time.Time
	measured       time.Time
	markersChecked time.Time
	writersChecked time.Time
}

// New returns a watcher, which does nothing until Run.
func New(cfg Config) *Watcher {
	return &Watcher{
		cfg:      cfg,
		notifier: cfg.Notifier,
		started:  time.Now(),
		scanned:  time.Now(),
		batches:  make(chan tree.Batch),
		outcomes: make(chan transfer.Outcome, tree.MaxBatchFiles),
		events:   make(chan []event.Event),
		missed:   make(chan struct{}),
		rewound:  make(chan struct{}),
		newTopic: make(chan struct{}),
		verified: make(chan verified, verifyQueues),
		files:    map[string]*tracked{},
		dates:    map[string]tree.Date{},
		notified: map[string]struct{}{},
	}
}

// Batches delivers the files that are due. None is delivered again before HandleOutcome.
func (w *Watcher) Batches() <-chan tree.Batch { return w.batches }

// HandleOutcome says what became of a delivered file.
func (w *Watcher) HandleOutcome(ctx context.Context, o transfer.Outcome) { post(ctx, w.outcomes, o) }

// Resume says that a session has marked generations as unfinished again, because Kafka lost their records.
func (w *Watcher) Resume(ctx context.Context) { post(ctx, w.rewound, struct{}{}) }

// TopicChanged says that the journal has been bound to another topic, which has none of the files.
func (w *Watcher) TopicChanged(ctx context.Context) { post(ctx, w.newTopic, struct{}{}) }

// post hands a message to Run's goroutine, unless ctx ends first.
func post[T any](ctx context.Context, inbox chan<- T, message T) {
	select {
	case inbox <- message:
	case <-ctx.Done():
	}
}

// Run watches until ctx ends, or the journal or CheckRoot fails.
func (w *Watcher) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer w.verifiers.Wait()
	defer cancel()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()

	err := errors.Join(w.loadDates(ctx), w.finishDisposals(ctx), w.resume(ctx))
	for err == nil {
		var out chan<- tree.Batch
		if len(w.batch.Files) > 0 {
			out = w.batches
		}
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case out <- w.batch:
			w.batch = tree.Batch{}
			err = w.fillBatch(ctx)
		case o := <-w.outcomes:
			err = w.handleOutcome(ctx, o)
		case done := <-w.verified:
			err = w.handleVerified(ctx, done)
		case events := <-w.events:
			err = w.handleEvents(ctx, events)
		case <-w.rewound:
			err = w.resume(ctx)
		case <-w.newTopic:
			w.distrustAll()
			w.nextScan = time.Time{}
		case <-w.missed:
			w.recheckAll()
		case <-w.notifier.newDirectory:
			err = w.onTick(ctx)
		case <-ticker.C:
			err = w.onTick(ctx)
		}
	}
	return err
}

// resume hands out the unfinished generations as the journal has them. Sending
// them is also what cancels those whose files have changed or gone.
func (w *Watcher) resume(ctx context.Context) error {
	// Take the waiting outcomes first. A file that is still busy after that has yet to be compared with the
	// journal.
	for len(w.outcomes) > 0 {
		if err := w.handleOutcome(ctx, <-w.outcomes); err != nil {
			return err
		}
	}
	entries, err := w.cfg.Journal.Unfinished(ctx)
	for _, e := range entries {
		f, ok := w.cfg.Tree.FileAt(e.Path)
		t := w.files[f.Name]
		if !ok || !w.cfg.Tree.Filter.Admits(f.Name) && !w.cfg.Tree.IsMarker(f.Name) || t != nil && t.busy {
			continue
		}
		if w.cfg.Tree.IsMarker(f.Name) && f.Latest().Version.EqualExceptCtime(e.FileVersion) {
			// A marker resumes only after its directory has been checked again, so it is found like a new file.
			if w.notified[f.Name] = struct{}{}; t != nil {
				t.version = tree.Version{}
			}
			continue
		}
		if t != nil {
			w.dequeue(t)
			w.clearUnsent(t)
		}
		f.Version, f.Date, f.Unsettled, f.Closed = e.FileVersion, e.Date, e.Unsettled, e.Closed
		w.files[f.Name] = &tracked{name: f.Name, version: f.Version, since: time.Now(), busy: true}
		w.markUnsent(w.files[f.Name])
		w.interrupted = append(w.interrupted, f)
	}
	return err
}

func (w *Watcher) checkRoot() error {
	if w.cfg.CheckRoot == nil {
		return nil
	}
	return w.cfg.CheckRoot()
}

func (w *Watcher) onTick(ctx context.Context) error {
	deferred := w.deferred
	w.deferred = nil
	if err := w.handleEvents(ctx, deferred); err != nil {
		return err
	}
	if w.notifier.take(w.notified) {
		w.cfg.Log.Debug("notifications were lost; scanning")
		w.nextScan = time.Time{}
	}
	if time.Now().After(w.nextScan) {
		if err := w.scan(ctx); err != nil {
			return err
		}
	}
	for name := range w.notified {
		delete(w.notified, name)
		if _, err := w.scanPath(ctx, name); err != nil {
			return err
		}
	}
	w.reportBacklog()
	w.startVerifying(ctx)
	w.releaseHeld(time.Now())
	w.releaseClosed()
	if err := w.releaseMarkers(ctx); err != nil {
		return err
	}
	return w.fillBatch(ctx)
}
