package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
	"chunkline/source/internal/watcher"
)

const (
	watchJournal = "watch.db"
	scanEvery    = 10 * time.Second
)

// WatchConfig is the settings of a watcher.
type WatchConfig struct {
	Config

	// MinAge is how long the watcher must have seen a file unchanged before it
	// takes it. At zero it may take a file that is still being written.
	MinAge time.Duration
	// MaxWait is how long a file may keep changing or stay open for writing before it is sent as it is then. It
	// defaults to Config.MaxWait, and at zero a file is sent only at rest and closed. After never acts on a version
	// that has not been at rest for MinAge.
	MaxWait time.Duration
	// ClosedAfter is for a file of which neither the system nor its notifications tell whether it is open for
	// writing, as on NFS. After acts on it once it has been seen unchanged for this long, or at zero, never.
	ClosedAfter time.Duration
	// OnWaiting is called every few seconds with the number of files that have long been kept waiting, because
	// they keep changing or are open, their last version has no receipt, or they are markers. It must not block.
	OnWaiting func(files int)
	// OnBacklog is called about every second with what has yet to be sent. It must not block.
	OnBacklog func(Backlog)
	// OnProblems is called every few seconds with what keeps the watcher from sending, such as an outage of Kafka
	// or a missing directory, and with nothing while all is well. It must not block.
	OnProblems func(problems []string)
	// NoDefaultExcludes sends hidden names, *.tmp and *.part too.
	NoDefaultExcludes bool

	// After is what happens to a file once it is published, by default Keep.
	After After
	// MoveTo is the directory for Move, on the watched one's file system.
	MoveTo string
	// Resends is how often one version of a file is sent again after a failure that resending can fix. With Keep
	// and no resends, receipts are read only for Delta and Last.
	Resends int
}

// Backlog is the files whose latest content Kafka does not have in full. Those that cannot be sent are left out.
type Backlog struct {
	Files int
	Bytes int64
	// Oldest is when the watcher found the file that has waited longest. It is zero if there is none.
	Oldest time.Time
}

// Watch sends the files below dir under their names relative to it, and again
// whenever they change. By default it leaves out hidden names, *.tmp and *.part.
// It returns nil when ctx ends, and an error if it cannot start, cannot read its
// journal, or halts as Config.OnError asks. A StateDir serves one watcher at a time.
func Watch(ctx context.Context, cfg WatchConfig, dir string) error {
	if err := cfg.complete(); err != nil {
		return err
	}
	if cfg.StateDir == "" {
		return errNoStateDir
	}
	if cfg.MinAge < 0 {
		return &ConfigError{"min-age", errors.New("is negative")}
	}
	if cfg.MaxWait = cmp.Or(cfg.MaxWait, cfg.Config.MaxWait); cfg.MaxWait < 0 {
		return &ConfigError{"max-wait", errors.New("is negative")}
	}
	if cfg.ClosedAfter < 0 {
		return &ConfigError{"closed-after", errors.New("is negative")}
	}
	files, err := cfg.tree(dir)
	if err != nil {
		return err
	}
	disposal, err := cfg.disposal(&files)
	if err != nil {
		return err
	}
	if cfg.DryRun {
		return cfg.dryRunWatch(ctx, files, disposal != nil)
	}
	j, err := journal.OpenExclusive(ctx, filepath.Join(cfg.StateDir, watchJournal), cfg.Topic)
	if errors.Is(err, journal.ErrLocked) {
		return fmt.Errorf("another watcher is using the state directory %s", cfg.StateDir)
	} else if err != nil {
		return stateDirError(err)
	}

	if err = cfg.watch(ctx, files, disposal, j); ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, j.Close())
}

func (c *WatchConfig) watch(ctx context.Context, files tree.Tree, disposal tree.Disposal, j *journal.Journal) error {
	c.loops = &loopGuard{cfg: &c.Config, journal: j}
	if disposal != nil {
		j.RequireKnownOrigin()
	}
	if err := j.Assume(ctx, c.brokersID); err != nil {
		return err
	}
	tally := &results{onResult: c.OnResult, onReceipt: c.OnReceipt}
	health, stopMonitoring, err := c.monitorHealth(ctx, files.Root)
	if err != nil {
		return err
	}
	defer stopMonitoring()
	watching := watcher.Config{
		Tree: files, Journal: j, MinAge: c.MinAge, MaxWait: c.MaxWait, ClosedAfter: c.ClosedAfter,
		ScanEvery: scanEvery, Log: c.Log, OnWaiting: c.OnWaiting,
		CheckRoot: func() error { return c.loops.check(files.Root) },
	}
	if c.OnBacklog != nil {
		watching.OnBacklog = func(b watcher.Backlog) { c.OnBacklog(Backlog(b)) }
	}
	watching.Notifier = watcher.NewNotifier(c.Log, files)
	defer watching.Notifier.Close()
	stopSurvey := survey(ctx, watching)
	defer stopSurvey()
	listener, receipts, err := c.receipts(ctx, disposal, tally)
	if err != nil {
		return err
	}
	ctx, halt := context.WithCancelCause(ctx)
	defer halt(nil)
	onFailure := func(o transfer.Outcome) {
		if tally.report(o); c.OnError == Halt {
			halt(&haltError{o.File.Local(), o.Err})
		}
	}
	watching.OnFailure, watching.Receipts = onFailure, receipts
	w := watcher.New(watching)
	group, running := errgroup.WithContext(ctx)
	settings := c.sessionConfig(j, func(o transfer.Outcome) {
		if o.Err == nil {
			tally.report(o)
		}
		w.HandleOutcome(running, o)
	}, func(int64) { health.advanced.Store(true) })
	settings.RequestReceipts, settings.TrackEarlier = true, true
	if listener != nil {
		group.Go(func() error { return c.keepListening(running, listener, w) })
	}
	group.Go(func() error {
		session, err := c.connect(running, settings)
		if err != nil {
			return err
		}
		// The watcher starts only now, since what the journal says of a file depends on the topic's identity.
		stopSurvey()
		group.Go(func() error { return w.Run(running) })
		c.Log.Info("watching", "dir", files.Root, "topic", c.Topic)
		return keepSending(running, session, settings, w)
	})
	err = group.Wait()
	return cmp.Or(context.Cause(ctx), err)
}

// survey runs watcher.Survey until stop is called.
func survey(ctx context.Context, cfg watcher.Config) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { watcher.Survey(ctx, cfg) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (c *WatchConfig) tree(dir string) (tree.Tree, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return tree.Tree{}, fmt.Errorf("watch %s: %w", dir, tree.Cause(err))
	}
	if !info.IsDir() {
		return tree.Tree{}, fmt.Errorf("watch %s: not a directory", dir)
	}
	state, err := c.ensureDir(c.StateDir, 0o700)
	if err != nil {
		return tree.Tree{}, stateDirError(err)
	}
	if os.SameFile(info, state) {
		return tree.Tree{}, &ConfigError{"state-dir", errors.New("is the watched directory itself")}
	}
	files := c.treeAt(dir)
	files.Skip, files.State = isTemporary, state
	if c.NoDefaultExcludes {
		files.Skip = tree.IsReserved
	}
	return files, nil
}

// ensureDir creates a directory if it is missing. A dry run creates nothing, and returns nil for a missing one.
func (c *WatchConfig) ensureDir(name string, perm os.FileMode) (os.FileInfo, error) {
	if !c.DryRun {
		if err := os.MkdirAll(name, perm); err != nil {
			return nil, err
		}
	}
	info, err := os.Stat(name)
	if c.DryRun && errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return info, err
}

// isTemporary reports whether a name is one that programs write under before they
// rename the finished file.
func isTemporary(base string) bool {
	ext := strings.ToLower(filepath.Ext(base))
	return strings.HasPrefix(base, ".") || ext == ".tmp" || ext == ".part"
}
