// Package receiver is `chunkline receive`: one worker and its coordinator, in one process.
package receiver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
	"chunkline/coordinator"
	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/source/filter"
	"chunkline/storage"
	"chunkline/worker"
)

// Config describes a receiver.
type Config struct {
	// Worker has Receiver set. Its Group may be empty, and its Coordinators are left out.
	Worker worker.Config
	// Coordinator has no Node.
	Coordinator coordinator.Config
	StateDir    string
	// Dir is the destination as this system names it, if that is a directory.
	Dir string
	// FromNow has a new receiver skip what the topics held when its destination first received them.
	FromNow bool
	// Listen is the address of the status page, the API and the metrics; empty for none.
	Listen string
	// Filters, if set, yields replacements for Worker.Filter.
	Filters <-chan filter.Filter
	// PrepareKafka waits until the topics exist and the group may use them. It calls waiting with each failure.
	PrepareKafka func(ctx context.Context, group string, waiting func(error)) error
}

// idleAfter is how long after its last file a receiver gives its memory back. Go's runtime
// would take minutes to do so.
const idleAfter = 5 * time.Second

func releaseMemory() {
	runtime.GC() // it takes two collections to empty the buffer pools
	debug.FreeOSMemory()
}

// Run receives files until ctx ends.
func Run(ctx context.Context, c Config) error { return runAndReload(ctx, c) }

// run is Run under one filter.
func run(ctx context.Context, c Config) error {
	if err := makeStateDir(c.StateDir, c.Dir); err != nil {
		return err
	}
	stateLock, err := lock(filepath.Join(c.StateDir, "lock"), "the state directory "+c.StateDir)
	if err != nil {
		return err
	}
	defer stateLock.Close()
	s, err := loadState(c.StateDir)
	if err != nil {
		return err
	}
	first := s == nil
	if first {
		s = newState(c.Worker.Name)
	}

	standalone, client := coordinator.NewStandalone()
	defer client.Close()
	c.Worker.Coordinators, c.Worker.Group = client, cmp.Or(c.Worker.Group, s.Group)
	c.Worker.Receiver.FirstOffset = func(topic string, partition int32) int64 { return s.FirstOffsets[topic][partition] }
	idle := time.AfterFunc(idleAfter, releaseMemory)
	defer idle.Stop()
	report := c.Worker.Receiver.OnEvent
	c.Worker.Receiver.OnEvent = func(e event.Event) {
		idle.Reset(idleAfter)
		report(e)
	}
	var topics map[string]topicBounds // known before the worker runs
	c.Worker.Receiver.Begin = func(ctx context.Context, notes storage.Staging) (bool, error) {
		return c.begin(ctx, notes, s, first, topics)
	}
	w, err := worker.New(c.Worker)
	if err != nil {
		return config.UsageError{Err: err}
	}
	if c.Dir != "" {
		destLock, err := lockDest(c.Dir, first)
		if err != nil {
			return err
		}
		defer destLock.Close()
	}
	var listener net.Listener
	if c.Listen != "" {
		if listener, err = config.Listen(c.Listen, c.Coordinator.Security.Check); err != nil {
			return err
		}
	}
	if standalone.Socket, err = listenLocally(c.StateDir); err != nil {
		c.Worker.Log.Warn("the receiver has no socket, so commands such as status reach it only through --listen", "reason", err)
	}
	defer removeSocket(c.StateDir) //nolint:errcheck // the next start removes it too

	// The coordinator outlives the worker, which hands its leases back as it stops.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	group, working := errgroup.WithContext(ctx)
	c.Coordinator.Node.Dir = filepath.Join(c.StateDir, ledgerFolder)
	waiting := func(err error) { w.NoteWait("Kafka", err) }
	waiting(nil)
	group.Go(func() error { return standalone.Run(serving, c.Coordinator, w, listener) })
	group.Go(func() error {
		defer stopServing()
		err := c.PrepareKafka(working, c.Worker.Group, waiting)
		if err == nil {
			waiting(nil)
			topics, err = awaitBounds(working, c.Worker, first && c.FromNow)
		}
		if err != nil && working.Err() == nil {
			return err
		}
		return c.explain(w.Run(working))
	})
	return group.Wait()
}

// begin fixes where the receiver begins, and its group. A permanent error ends the receiver.
func (c *Config) begin(ctx context.Context, notes storage.Staging, s *state, first bool, topics map[string]topicBounds) (permanent bool, err error) {
	if err := c.settleStart(ctx, notes, s, first, topics); err != nil {
		if err = fmt.Errorf("%s/receiver/%s: %w", chunk.Reserved, startNote, err); first && c.FromNow {
			return errors.Is(err, errUnusable), err
		}
		// A full disk must not keep out the receiver that would finish or clear what fills it.
		c.Worker.Log.Warn("could not note in the destination where this receiver began; the next start tries again", "error", err)
	}
	if first || s.Group != c.Worker.Group {
		s.Group = c.Worker.Group
		if err := s.save(c.StateDir); err != nil {
			return true, err
		}
	}
	c.Worker.Log.Info("receiving; senders can wait for this group with --wait-for", "group", s.Group, "state_dir", c.StateDir)
	return false, nil
}

// Report returns the callback that prints a line for each file that has ended.
func Report(out *output.Console, log *slog.Logger) func(event.Event) {
	return func(e event.Event) {
		switch g := e.Data; e.Type {
		case event.TypePublished, event.TypeRestored:
			out.Tell("received %s (%s)", g.Path, config.ByteSize(*g.Size))
		case event.TypeApplied:
			out.Tell("applied %s", output.Subject(g.Path))
			if g.Reason != "" {
				log.Warn("a part of the mirror is left out", "path", output.Subject(g.Path), "reason", g.Reason)
			}
		case event.TypeRejected: // anyone can cause one, and its dead letter is logged
		case event.TypeFailed:
			if chunk.IsManifest(g.Path) {
				log.Error("not applied", "path", output.Subject(g.Path), "reason", g.Reason)
				break
			}
			log.Error("not received", "path", g.Path, "reason", g.Reason)
		default:
			out.Tell("%s %s", g.State, output.Subject(g.Path))
		}
	}
}

// explain adds the way out to the refusals that a receiver can get. Its ledger gives only one, since the receiver sets
// the pipeline itself.
func (c *Config) explain(err error) error {
	ifCopy := fmt.Sprintf("if %s is a copy, remove its %s/id and the state directory %s, and start again", cmp.Or(c.Dir, c.Worker.Dest.String()), chunk.Reserved, c.StateDir)
	switch {
	case errors.Is(err, worker.ErrSecondHolder):
		return fmt.Errorf("%w; stop that one, or %s", err, ifCopy)
	case errors.Is(err, worker.ErrGuestIsListed):
		return fmt.Errorf("%w; leave out --guest, or run chunkline sites forget, or %s", err, ifCopy)
	}
	if _, refused := errors.AsType[*wire.Refusal](err); refused && c.Dir != "" {
		return fmt.Errorf("%s is not the directory that this receiver has been writing to: mount that one, or if it was replaced on purpose, start once with --new-directory", c.Dir)
	}
	return err
}

// lockDest keeps other receivers out of the directory. Only a new receiver creates it: for
// any other, its absence more likely means that a file system is not mounted.
func lockDest(dir string, create bool) (*flock.Flock, error) {
	if _, err := os.Stat(dir); err != nil && !create {
		return nil, fmt.Errorf("%w: mount the destination, or create it and start once with --new-directory", err)
	}
	own := filepath.Join(dir, chunk.Reserved)
	if err := os.MkdirAll(own, 0o777); err != nil {
		return nil, fmt.Errorf("prepare the destination: %w", err)
	}
	return lock(filepath.Join(own, "lock"), "the directory "+dir)
}

func lock(name, what string) (*flock.Flock, error) {
	l := flock.New(name, flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666)) // NFS locks only what is open for writing
	if locked, err := l.TryLock(); err != nil {
		return nil, fmt.Errorf("lock %s: %w", what, err)
	} else if !locked {
		return nil, fmt.Errorf("%s is in use by another receiver", what)
	}
	return l, nil
}
