package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"chunkline/source/internal/engine"
	"chunkline/source/internal/health"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/scan"
)

// WatchConfig is the settings of a watcher.
type WatchConfig struct {
	Config

	// MinAge is how long the watcher must have seen a file unchanged before it
	// takes it. At zero it may take a file that is still being written.
	MinAge time.Duration
	// MaxWait is how long a file may keep changing or stay open for writing before it is sent as it is then. It
	// defaults to Config.MaxWait, and at zero a file is sent only at rest and closed. After never acts on a version
	// that has not been at rest for MinAge. On Linux it also has a rotated log sent to its end before its successor.
	MaxWait time.Duration
	// ClosedAfter is for a file of which neither the system nor its notifications tell whether it is open for
	// writing, as on NFS. After acts on it once it has been seen unchanged for this long, or at zero, never.
	ClosedAfter time.Duration
	// OnWaiting is called every few seconds with the number of files that have long been kept waiting, because
	// they keep changing or are open, their last version has no receipt, or they are markers. It must not block.
	OnWaiting func(files int)
	// OnBacklog is called about every second with what has yet to be sent. It must not block.
	OnBacklog func(Backlog)
	// OnSites is called about every second with what each site on the roster lacks. It must not block.
	OnSites func([]Site)
	// OnProblems is called every few seconds with what keeps the watcher from sending, such as an outage of Kafka
	// or a missing directory, and with nothing while all is well. It must not block.
	OnProblems func(problems []string)
	// NoDefaultExcludes sends hidden names, *.tmp and *.part too.
	NoDefaultExcludes bool
	// Reloads, if set, yields new settings for the running watcher. It logs any that it cannot use, and goes on as before.
	Reloads <-chan Reload

	// After is what happens to a file once it is published, by default Keep.
	After After
	// MoveTo is the directory for Move, on the watched one's file system.
	MoveTo string
	// Resends is how often one version of a file is sent again after a failure that resending can fix. A site on the
	// roster still gets it afterwards, at long intervals. With Keep and no resends, receipts are read only for Delta and
	// Last, and without receipts no site is sent what it has missed.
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
	if cfg.Mirror && cfg.After != "" && cfg.After != Keep {
		return &ConfigError{"mirror", errors.New("cannot be used with --after, since the sites would delete each file that it takes away")}
	}
	return cfg.watchAndReload(ctx, dir)
}

// watch is Watch under settings that are complete, and do not change.
func (c *WatchConfig) watch(ctx context.Context, dir string) (err error) {
	files, err := c.tree(dir)
	if err != nil {
		return err
	}
	disposal, err := c.disposal(&files)
	if err != nil {
		return err
	}
	j, err := c.journalForWatch(ctx)
	if err != nil {
		return err
	}
	if j != nil {
		defer func() { err = errors.Join(err, j.Close()) }()
		if files.Loops = c.loopGuard(j); disposal != nil {
			j.RequireKnownOrigin()
		}
	}
	needsReceipts := disposal != nil || c.Delta || len(c.Last) > 0
	tally := c.newResults()
	run := c.engineConfig(plan.Options{
		Root: dir, Skip: plan.SkipSent, MinAge: c.MinAge, MaxWait: c.MaxWait, ClosedAfter: c.ClosedAfter,
		Receipts: needsReceipts || c.Resends > 0, Resends: c.Resends, Remove: disposal != nil,
		FollowLogs: c.MaxWait > 0 && scan.CanFollowLogs && !c.Mirror,
	}, j, tally)
	closeMirror, err := c.openMirror(ctx, &run, &files, "watch")
	if err != nil {
		return err
	}
	defer closeMirror() //nolint:errcheck // it only releases a lock
	if c.DryRun {
		selection := &scan.Selection{Tree: files, Names: []string{dir}, Watched: true}
		if selection.Dates, err = dates(ctx, j, c.Prefix); err != nil {
			return err
		}
		return tally.summary(run.Plan, engine.Send(ctx, ctx, run, selection))
	}

	monitor, stopMonitoring, err := health.Start(ctx, health.Config{Kafka: c.Kafka, Topic: c.Topic, Log: c.Log, OnProblems: c.OnProblems}, dir)
	if err != nil {
		return err
	}
	defer stopMonitoring()
	run.Session.Advance = func(int64) { monitor.Advanced.Store(true) }
	run.Dispose, run.OptionalReceipts = disposal, !needsReceipts && c.ReplyTo == ""
	watching := engine.WatchConfig{Tree: files, Scratch: c.StateDir, OnWaiting: c.OnWaiting}
	if c.OnBacklog != nil {
		watching.OnBacklog = func(b plan.Backlog) { c.OnBacklog(Backlog(b)) }
	}
	if c.OnSites != nil {
		run.OnLags = func(lags []plan.Lag) { c.OnSites(sitesOf(lags)) }
	}
	defer c.reloadTrust(ctx)()
	if err := engine.Watch(ctx, run, watching); ctx.Err() == nil {
		return err
	}
	return nil
}

// journalForWatch opens a watcher's journal. For a dry run it may return nil.
func (c *WatchConfig) journalForWatch(ctx context.Context) (*journal.Journal, error) {
	if c.DryRun {
		return c.readJournal(ctx, journal.WatchFile, "a watcher is using the state directory, so files that it has sent are listed too")
	}
	j, err := journal.OpenExclusive(ctx, filepath.Join(c.StateDir, journal.WatchFile), c.Topic)
	if errors.Is(err, journal.ErrLocked) {
		return nil, fmt.Errorf("another watcher is using the state directory %s", c.StateDir)
	} else if err != nil {
		return nil, stateDirError(err)
	}
	if err := j.Assume(ctx, c.brokersID); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

func (c *WatchConfig) tree(dir string) (scan.Tree, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return scan.Tree{}, fmt.Errorf("watch %s: %w", dir, scan.Cause(err))
	}
	if !info.IsDir() {
		return scan.Tree{}, fmt.Errorf("watch %s: not a directory", dir)
	}
	state, err := c.ensureDir(c.StateDir, 0o700)
	if err != nil {
		return scan.Tree{}, stateDirError(err)
	}
	if os.SameFile(info, state) {
		return scan.Tree{}, &ConfigError{"state-dir", errors.New("is the watched directory itself")}
	}
	files := c.treeAt(dir)
	files.Skip, files.State = isTemporary, state
	if c.Mirror {
		files.Skip = nil
	} else if c.NoDefaultExcludes {
		files.Skip = scan.IsReserved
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
// rename the finished file, or one that the system hides.
func isTemporary(base string) bool {
	ext := strings.ToLower(filepath.Ext(base))
	return strings.HasPrefix(base, ".") || ext == ".tmp" || ext == ".part" || scan.IsSystemName(base)
}
