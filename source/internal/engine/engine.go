// Package engine is the sender's one loop. It tells the planner what the file system, Kafka and the journal show,
// and carries out the planner's actions. It decides nothing about a file.
//
// Read engine.go first. send.go starts the loop for a run, which scans once and drains, and watch.go for a watcher,
// which keeps scanning. What takes long runs beside the loop and posts its results to it: kafka.go sends files and
// reads receipts, and verify.go rereads files and removes them.
package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/receipt"
	"chunkline/source/internal/scan"
	"chunkline/source/internal/transfer"
)

const (
	// tick is how often time passes for the planner. Notifications are collected for as long, so that a burst of
	// them costs one stat of each file.
	tick = 50 * time.Millisecond
	// lastSaveTimeout is how long a sender that has been stopped still waits for the journal.
	lastSaveTimeout = 2 * time.Second
)

var errNotRecorded = errors.New("receipts were not recorded, so the next run sends those files again")

// Config is an engine's settings.
type Config struct {
	Plan plan.Options
	Log  *slog.Logger
	// Report is called on the loop's goroutine. If it returns a HaltError, that ends the sender.
	Report func(plan.Report) error

	// Journal is written, and Entries reads it. Both may be nil, as for a stream or a dry run.
	Journal *journal.Journal
	Entries func(ctx context.Context, paths []string) ([]model.Entry, error)

	// Connect opens the first session, and PrepareReceipts is called before the listener's topic is relied on.
	Session         transfer.Config
	Connect         func(context.Context, transfer.Config) (*transfer.Session, error)
	Listener        receipt.Config
	PrepareReceipts func(context.Context) error
	// OptionalReceipts lets a watcher go on without receipts if their topic cannot be read.
	OptionalReceipts bool

	// Dispose is how files are removed, if the planner may ask for that.
	Dispose scan.Disposal
	// Deadline, unless it is zero, ends a run with the error TimedOut.
	Deadline time.Time
	TimedOut error
}

// HaltError is why a sender stopped at a file that cannot be sent.
type HaltError struct {
	File string
	Err  error
}

func (e *HaltError) Error() string { return fmt.Sprintf("halted at %s: %v", e.File, e.Err) }
func (e *HaltError) Unwrap() error { return e.Err }

// files answers the planner's questions about the file system.
type files interface {
	Inspect(f model.File, stat, writers bool) model.Observation
	List(ctx context.Context, dir string) []model.Observation
}

// engine is the loop's state. Other goroutines use only cfg, the context and the channels.
type engine struct {
	cfg     Config
	planner *plan.Planner
	files   files
	watcher *watcher // nil in a run

	ctx   context.Context // its cause is why the sender ends
	fail  context.CancelCauseFunc
	tasks sync.WaitGroup
	// quiet says that the files which the sender's end leaves unfinished are not to be reported one by one.
	quiet func() bool
	// refused means that the sender could not start, for a reason that is no file's.
	refused atomic.Bool

	inbox   chan func() // for the loop to call, in order
	events  chan []event.Event
	batches chan model.Batch // to the session

	outbox   []model.Batch
	unsaved  []plan.Save
	toVerify [2]verifyQueue
}

func newEngine(parent context.Context, cfg Config, found files) *engine {
	e := &engine{cfg: cfg, files: found, inbox: make(chan func(), model.MaxBatchFiles), events: make(chan []event.Event), batches: make(chan model.Batch)}
	e.ctx, e.fail = context.WithCancelCause(parent)
	e.quiet = func() bool {
		return parent.Err() != nil || e.refused.Load() || errors.As(context.Cause(e.ctx), new(*HaltError))
	}
	e.cfg.Session.Report = func(o model.Outcome) { e.inbox <- func() { e.sent(o) } }
	if cfg.Plan.Once && cfg.Plan.Receipts {
		e.cfg.Session.Begun = func(f model.File, g chunk.Generation) { e.inbox <- func() { e.planner.Begun(time.Now(), f, g) } }
	}
	return e
}

// loop runs until the sender ends and its other goroutines have. In each turn it calls step, which finds files and
// reports whether it has more to do at once. ticked tells step that the ticker or wake has fired.
func (e *engine) loop(step func(ticked bool) (more bool), wake <-chan struct{}) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	always := make(chan struct{})
	close(always)
	for ticked := true; e.ctx.Err() == nil; {
		e.planner.Tick(time.Now(), e.hasRoom())
		acted := e.settle()
		more := step(ticked)

		var again <-chan struct{}
		if acted || more {
			again = always
		}
		var session chan<- model.Batch
		var next model.Batch
		if len(e.outbox) > 0 && e.ctx.Err() == nil {
			session, next = e.batches, e.outbox[0]
		}
		ticked = false
		select {
		case session <- next:
			e.outbox = slices.Delete(e.outbox, 0, 1)
		case call := <-e.inbox:
			call()
			e.takeInbox()
		case events := <-e.events:
			e.takeInbox() // a generation is begun before any event about it
			e.receive(events)
		case <-ticker.C:
			ticked = true
		case <-wake:
			ticked = true
		case <-again:
		case <-e.ctx.Done():
		}
		e.settle()
	}
	go func() {
		e.tasks.Wait()
		close(e.inbox)
	}()
	for call := range e.inbox {
		call()
		e.settle()
	}
}

// takeInbox takes all that has been posted, so that it shares one write to the journal.
func (e *engine) takeInbox() {
	for range len(e.inbox) {
		(<-e.inbox)()
	}
	e.settle()
}

// hasRoom reports whether the next batch for the session can take more files.
func (e *engine) hasRoom() bool { return len(e.outbox) == 0 || !e.outbox[0].Full() }

// check ends the sender if err is not nil, and reports whether it goes on.
func (e *engine) check(err error) bool {
	if err != nil {
		e.fail(err)
	}
	return e.ctx.Err() == nil
}

// settle carries out the planner's actions until there are none, and reports whether there were any. Once the
// sender has ended, which it does if the journal fails, the user is still told of things but no file is touched.
func (e *engine) settle() (acted bool) {
	for a := e.planner.Take(); !a.Empty(); a, acted = e.planner.Take(), true {
		if e.unsaved = append(e.unsaved, a.Save...); e.ctx.Err() == nil {
			e.check(e.save(e.ctx))
		}
		for _, record := range a.Log {
			if e.cfg.Log.Enabled(e.ctx, record.Level) {
				_ = e.cfg.Log.Handler().Handle(e.ctx, record) // as the logger's own methods do
			}
		}
		for _, r := range a.Report {
			if !r.Interrupted || !e.quiet() {
				e.check(e.cfg.Report(r))
			}
		}
		for batch := range slices.Chunk(a.Inspect, model.MaxBatchFiles) {
			e.inspect(batch)
		}
		for _, dir := range a.List {
			e.list(dir)
		}
		e.receive(a.Replay)
		e.send(a.Send)
		e.verify(a.Verify)
	}
	return acted
}

// save journals the planner's changes in one write. What it fails to write is kept for the sender's last try.
func (e *engine) save(ctx context.Context) error {
	if len(e.unsaved) == 0 || e.cfg.Plan.DryRun {
		e.unsaved = nil
		return nil
	}
	paths := make([]string, len(e.unsaved))
	for i := range e.unsaved {
		paths[i] = e.unsaved[i].Entry.Path
	}
	err := e.cfg.Journal.Update(ctx, paths, func(i int, stored model.Entry) model.Entry { return e.unsaved[i].Apply(stored) })
	if err == nil {
		e.unsaved = nil
	} else if e.cfg.Plan.Once {
		err = fmt.Errorf("%w: %w", errNotRecorded, err)
	}
	return err
}

// entries returns the entry of each path, and whether the sender goes on.
func (e *engine) entries(paths []string) ([]model.Entry, bool) {
	if e.cfg.Entries == nil || e.cfg.Plan.Skip == plan.SkipNothing || e.ctx.Err() != nil {
		return make([]model.Entry, len(paths)), e.ctx.Err() == nil
	}
	entries, err := e.cfg.Entries(e.ctx, paths)
	return entries, e.check(err)
}

// observe tells the planner of up to a batch of a scan's files, and reports whether the scan is over. A watcher
// breaks off after a tick, so that files keep going out during a slow scan.
func (e *engine) observe(next func() (model.Observation, bool)) (over bool) {
	defer e.settle()
	var batch model.Batch
	for began := time.Now(); !batch.Full() && e.ctx.Err() == nil; {
		o, ok := next()
		if !ok {
			return true
		}
		now := time.Now()
		if e.planner.Observe(now, o); o.Err != nil || e.cfg.Plan.DryRun {
			e.settle() // so that reports keep their order, and a halt comes before the next file
		}
		if e.cfg.Plan.Once {
			batch.Add(o.File)
		} else if batch.Add(model.File{}); now.Sub(began) > tick {
			break
		}
	}
	return false
}

func (e *engine) inspect(asked []plan.Inspect) {
	if e.ctx.Err() != nil {
		return
	}
	found, paths := make([]model.Observation, len(asked)), make([]string, len(asked))
	for i, a := range asked {
		found[i] = e.files.Inspect(a.File, a.Stat, a.Writers)
		paths[i] = found[i].File.Path
	}
	entries, ok := e.entries(paths)
	for i, now := 0, time.Now(); ok && i < len(found); i++ {
		e.planner.Inspected(now, found[i], &entries[i])
	}
}

func (e *engine) list(dir string) {
	var newest time.Time
	var err error
	if e.watcher != nil {
		newest, err = e.watcher.newest(dir)
	}
	if found := e.files.List(e.ctx, dir); e.check(err) {
		e.planner.Listed(time.Now(), dir, found, newest)
	}
}

// send queues files for the session. A dry run only opens them, to find those that cannot be read.
func (e *engine) send(due []model.File) {
	if len(due) == 0 || e.ctx.Err() != nil || e.watcher != nil && !e.watcher.checkRoot() {
		return
	}
	for _, f := range due {
		if e.cfg.Plan.DryRun {
			reader, err := scan.Open(f)
			if err == nil {
				err = reader.Close()
			}
			e.sent(model.Outcome{File: f, Entry: model.Entry{Created: time.Now()}, Err: err})
			continue
		}
		if len(e.outbox) == 0 || e.outbox[len(e.outbox)-1].Full() {
			e.outbox = append(e.outbox, model.Batch{})
		}
		if e.outbox[len(e.outbox)-1].Add(f); e.watcher != nil {
			e.watcher.dir.Remember(f)
		}
	}
}

func (e *engine) sent(o model.Outcome) {
	if e.watcher != nil { // the session gives a rewritten file a new date
		e.watcher.dir.Remember(o.File)
	}
	e.planner.Sent(time.Now(), o)
}

// receive passes on events, which may be about anyone's files. A watcher's go with their entries.
func (e *engine) receive(events []event.Event) {
	if e.watcher != nil && len(events) > 0 {
		e.watcher.receive(events)
		return
	}
	for i := range events {
		e.planner.Receipt(time.Now(), &events[i], model.File{}, model.Entry{})
	}
}

// end makes a last try at what is unsaved, and returns why the sender has ended.
func (e *engine) end() error {
	last, cancel := context.WithTimeout(context.WithoutCancel(e.ctx), lastSaveTimeout)
	defer cancel()
	switch cause := context.Cause(e.ctx); {
	case errors.Is(cause, errFinished):
		return nil
	case !e.cfg.Plan.Once, errors.Is(cause, errNotRecorded): // a watcher asks for the receipts that it lacks
		return cause
	default:
		return errors.Join(cause, e.save(last))
	}
}
