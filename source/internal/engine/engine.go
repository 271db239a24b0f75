// Package engine is the sender's one loop. It tells the planner what the file system, Kafka and the journal show,
// and carries out the planner's actions. It decides nothing about a file.
//
// Read the loop in engine.go first, and then runActions in actions.go. send.go starts the loop for a run, which
// scans once and drains, and watch.go for a watcher, which keeps scanning. What takes long runs beside the loop and
// posts its results to it: kafka.go sends files and reads receipts, verify.go rereads files and removes them, and
// roster.go reads the roster and writes heartbeats. mirror.go takes the place of the scans for a mirror, and
// first.go lets some files pass the others.
package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/mirror"
	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/receipt"
	"chunkline/source/internal/scan"
	"chunkline/source/internal/transfer"
	"chunkline/source/roster"
	"chunkline/source/sites"
)

const (
	// tick is how often time passes for the planner. Notifications are collected for as long, so that a burst of
	// them costs one stat of each file.
	tick = 50 * time.Millisecond
	// lastSaveTimeout is how long a sender that has been stopped still waits for the journal.
	lastSaveTimeout = 2 * time.Second
	inboxSize       = 256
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

	// Roster says how to read that, and CheckRoster why the sender cannot start with what it has found.
	Roster      sites.Config
	CheckRoster func(roster.Roster) error
	// SenderID is the id in heartbeats.
	SenderID string
	// OnLags, if set, is told what each site lacks: every second by a watcher, and at its end by a run.
	OnLags func([]plan.Lag)

	// Mirror is set if Plan.Mirror is.
	Mirror *mirror.Mirror

	// Dispose is how files are removed, if the planner may ask for that.
	Dispose scan.Disposal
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
	cfg      Config
	planner  *plan.Planner
	files    files
	watcher  *watcher // nil in a run
	follower *follower

	ctx   context.Context // its cause is why the sender ends
	fail  context.CancelCauseFunc
	tasks sync.WaitGroup
	// quiet says that the files which the sender's end leaves unfinished are not to be reported one by one.
	quiet func() bool
	// refused means that the sender could not start, for a reason that is no file's.
	refused atomic.Bool

	inbox  chan func() // for the loop to call, in order
	events chan []event.Event

	outbox   outbox
	urgent   outbox // of the files that go first
	unsaved  []plan.Save
	toVerify [2]verifyQueue
	pass     *passing  // nil unless one is under way
	estimate *estimate // nil unless this is a dry run of a mirror
}

func newEngine(parent context.Context, cfg Config, found files) *engine {
	e := &engine{cfg: cfg, files: found, follower: newFollower(), inbox: make(chan func(), inboxSize), events: make(chan []event.Event)}
	e.outbox.batches, e.urgent.batches = make(chan model.Batch), make(chan model.Batch)
	if cfg.Plan.First != nil {
		e.cfg.Session.Precedence = new(transfer.Precedence)
	}
	e.ctx, e.fail = context.WithCancelCause(parent)
	e.quiet = func() bool {
		return parent.Err() != nil || e.refused.Load() || errors.As(context.Cause(e.ctx), new(*HaltError))
	}
	e.cfg.Session.OnOutcome = func(o model.Outcome) { e.inbox <- func() { e.sent(o) } }
	if cfg.Plan.Once && cfg.Plan.Receipts {
		e.cfg.Session.Begun = func(f model.File, g chunk.Generation) { e.inbox <- func() { e.planner.Begun(time.Now(), f, g) } }
	}
	return e
}

// startPlanner makes the planner, and tells it of the roster if that has been read.
func (e *engine) startPlanner(opts plan.Options) {
	if e.cfg.Journal != nil && !opts.DryRun && e.ctx.Err() == nil {
		var err error
		opts.Sites, err = e.cfg.Journal.Sites(e.ctx)
		e.check(err)
	}
	e.planner = plan.New(time.Now(), opts)
	e.takeRoster()
}

// loop runs until the sender ends and its other goroutines have. In each turn it calls step, which finds files and
// reports whether it has more to do at once. ticked tells step that the ticker or wake has fired.
func (e *engine) loop(step func(ticked bool) (more bool), wake <-chan struct{}) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	always := make(chan struct{})
	close(always)
	for ticked := true; e.ctx.Err() == nil; {
		if e.urgent.hasRoom() {
			e.planner.TickFirst(time.Now())
		}
		e.planner.Tick(time.Now(), e.hasRoom())
		acted := e.runActions()
		more := step(ticked)

		var again <-chan struct{}
		if acted || more {
			again = always
		}
		toFeed, next := e.outbox.next()
		toFeedFirst, first := e.urgent.next()
		if e.ctx.Err() != nil {
			toFeed, toFeedFirst = nil, nil
		}
		ticked = false
		select { // a session that is waiting comes first, so that it does not idle through a slow scan
		case toFeed <- next:
			e.outbox.taken()
			toFeed, again = nil, always
		default:
		}
		select {
		case toFeed <- next:
			e.outbox.taken()
		case toFeedFirst <- first:
			e.urgent.taken()
		case call := <-e.inbox:
			call()
			e.takeInbox()
		case <-e.follower.changed:
			e.tellRoster()
		case events := <-e.events:
			e.takeRoster()
			e.takeInbox() // a generation is begun before any event about it
			e.receive(events)
		case <-ticker.C:
			ticked = true
		case <-wake:
			ticked = true
		case <-again:
		case <-e.ctx.Done():
		}
		e.runActions()
	}
	if e.pass != nil {
		e.pass.end()
	}
	go func() {
		e.tasks.Wait()
		e.follower.running.Wait()
		close(e.inbox)
	}()
	for call := range e.inbox {
		call()
		e.runActions()
	}
}

// takeInbox takes all that has been posted, so that it shares one write to the journal.
func (e *engine) takeInbox() {
	for range len(e.inbox) {
		(<-e.inbox)()
	}
	e.runActions()
}

// hasRoom reports whether the next batches for the session can take more files.
func (e *engine) hasRoom() bool { return e.outbox.hasRoom() && e.urgent.hasRoom() }

// hasBatches reports whether any file waits for the session.
func (e *engine) hasBatches() bool { return len(e.outbox.waiting)+len(e.urgent.waiting) > 0 }

// check ends the sender if err is not nil, and reports whether it goes on.
func (e *engine) check(err error) bool {
	if err != nil {
		e.fail(err)
	}
	return e.ctx.Err() == nil
}

// observe tells the planner of up to a batch of a scan's files, and reports whether the scan is over. A watcher
// breaks off after a tick, so that files keep going out during a slow scan.
func (e *engine) observe(next func() (model.Observation, bool)) (over bool) {
	defer e.runActions()
	began := time.Now()
	for files, bytes := 0, int64(0); !model.FillsBatch(files, bytes) && e.ctx.Err() == nil; files++ {
		o, ok := next()
		if !ok {
			return true
		}
		now := time.Now()
		e.planner.Observe(now, o)
		if o.Err != nil || e.cfg.Plan.DryRun {
			e.runActions() // so that reports keep their order, and a halt comes before the next file
		}
		if e.cfg.Plan.Once {
			bytes += o.File.Version.Size
		} else if now.Sub(began) > tick {
			break
		}
	}
	return false
}

// end makes a last try at what is unsaved, and returns why the sender has ended.
func (e *engine) end() error {
	last, cancel := context.WithTimeout(context.WithoutCancel(e.ctx), lastSaveTimeout)
	defer cancel()
	switch cause := context.Cause(e.ctx); {
	case errors.Is(cause, errFinished):
		return nil
	case len(e.unsaved) == 0, errors.Is(cause, errNotRecorded):
		return cause
	case e.watcher != nil:
		_ = e.save(last) // the next watcher asks for the receipts that it lacks
		return cause
	default:
		return errors.Join(cause, e.save(last))
	}
}
