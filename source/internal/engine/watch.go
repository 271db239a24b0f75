package engine

import (
	"context"
	"errors"
	"iter"
	"maps"
	"path"
	"slices"
	"sync/atomic"
	"time"

	"chunkline/source/event"
	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/scan"
)

const (
	scanEvery = 10 * time.Second
	// scanPauseFactor keeps scans of a large tree to about a tenth of the time.
	scanPauseFactor = 10
	// notifiedPauseFactor is the same for a mirror's tree that keeps changing.
	notifiedPauseFactor = 3
	// maxScanPause keeps one slow scan, as from a cold disk, from putting off the next for long.
	maxScanPause = 2 * time.Minute
	pruneEvery   = time.Hour
	// measureEvery is how often the backlog is reported.
	measureEvery = time.Second
	// clockCorrection is a step back of the clock after which the journal may hold misdated generations.
	clockCorrection = time.Hour
)

// WatchConfig is the settings that only a watcher has.
type WatchConfig struct {
	Tree scan.Tree
	// Scratch is the directory in which a rotated log is unpacked.
	Scratch string
	// OnWaiting, if set, is told after each scan how many files have long been kept waiting.
	OnWaiting func(files int)
	// OnBacklog, if set, is told every second what has yet to be sent.
	OnBacklog func(plan.Backlog)
}

// watcher is the part of the loop that only `watch` has.
type watcher struct {
	*engine
	WatchConfig
	dir          *scan.Directory
	missedEvents atomic.Bool

	notified map[string]struct{} // names that have yet to be observed
	// notifiedFirst has those of them that have come since a mirror's pass began, if any file goes first.
	notifiedFirst map[string]struct{}
	// next and stop belong to the walk that is under way, if there is one. That is a scan if whole is set.
	next  func() (model.Observation, bool)
	stop  func()
	whole bool
	took  time.Duration

	scanned, nextScan, pruned, measured time.Time
}

func newWatcher(ctx context.Context, cfg Config, watching WatchConfig, notifier *scan.Notifier) *watcher {
	dir := &scan.Directory{Tree: watching.Tree, Notifier: notifier, Dates: map[string]model.Date{}}
	w := &watcher{engine: newEngine(ctx, cfg, dir), WatchConfig: watching, dir: dir, notified: map[string]struct{}{}, notifiedFirst: map[string]struct{}{}, stop: func() {}}
	w.engine.watcher = w //nolint:staticcheck // without "engine" it would read as a mistake
	return w
}

// Watch keeps sending a directory's files, and returns why it has ended.
func Watch(ctx context.Context, cfg Config, watching WatchConfig) error {
	w := newWatcher(ctx, cfg, watching, scan.NewNotifier(cfg.Log, watching.Tree))
	defer w.dir.Notifier.Close()
	if cfg.Plan.FollowLogs {
		w.dir.Logs.Follow()
		defer w.dir.Logs.Close()
	}

	// The planner starts only once Kafka has answered, since what the journal says depends on the topic's identity.
	surveying, endSurvey := context.WithCancel(w.ctx)
	w.tasks.Go(func() { w.survey(surveying) })
	session, listener := w.connect(w.ctx)
	endSurvey()
	w.tasks.Wait()
	if session == nil {
		w.follower.running.Wait()
		return context.Cause(w.ctx)
	}
	opts := cfg.Plan
	if opts.Receipts = listener != nil; opts.Receipts {
		w.tasks.Go(func() { w.keepListening(listener) })
	}
	w.tasks.Go(func() { w.keepSending(session) })
	cfg.Log.Info("watching", "dir", w.dir.Root, "topic", cfg.Session.Producer.Topic)
	err := w.run(opts)
	if ctx.Err() != nil {
		w.lastBeat()
	}
	return err
}

func (w *watcher) run(opts plan.Options) error {
	w.startPlanner(opts)
	w.scanned, w.measured = time.Now(), time.Now()
	if w.check(errors.Join(w.loadDates(), w.finishRemovals())) {
		w.resume()
		w.runActions()
	}
	w.loop(w.step, w.dir.Notifier.NewDirectory)
	w.stop()
	return w.end()
}

// step goes on with a walk: a scan if one is due, or else over the names that notifications have given.
func (w *watcher) step(ticked bool) (more bool) {
	if ticked && w.takeNotified() {
		w.cfg.Log.Debug("notifications were lost; scanning")
		w.nextScan = time.Time{}
	}
	if w.missedEvents.Swap(false) {
		w.recheck()
	}
	began := time.Now()
	if began.Sub(w.measured) >= measureEvery {
		if w.measured = began; w.OnBacklog != nil {
			w.OnBacklog(w.planner.Backlog())
		}
		if w.cfg.OnLags != nil {
			w.cfg.OnLags(w.planner.Lags())
		}
	}
	if w.cfg.Mirror != nil {
		return w.stepMirror(began)
	}
	if w.next == nil {
		names := slices.Sorted(maps.Keys(w.notified))
		if w.whole = began.After(w.nextScan); w.whole {
			names = []string{"."}
			w.beginScan(began)
		} else if len(names) == 0 {
			return false
		}
		clear(w.notified)
		w.next, w.stop = iter.Pull(w.dir.Scan(names...))
	}
	over := w.observe(w.next)
	if w.took += time.Since(began); over {
		if w.next = nil; w.whole {
			w.endScan()
		}
	}
	return true
}

// stepMirror goes on with a pass, and begins one if a scan is due or a name that the filter takes has changed.
func (w *watcher) stepMirror(now time.Time) (more bool) {
	if w.pass == nil {
		maps.DeleteFunc(w.notified, func(name string, _ struct{}) bool {
			return name != "." && !w.dir.Filter.Admits(name) && w.dir.Filter.Matches(name, true) == w.dir.Filter.Matches(name, false)
		})
		if now.After(w.nextScan) || len(w.notified) > 0 && now.Sub(w.scanned) > notifiedPauseFactor*w.took+tick {
			if asked := w.planner.BeginPass(); asked != nil {
				clear(w.notified)
				clear(w.notifiedFirst)
				w.beginScan(now)
				w.beginPass(asked)
			}
		}
	}
	return w.continuePass()
}

func (w *watcher) beginScan(now time.Time) {
	w.checkRoot()
	// Round drops the monotonic reading, which leaves the wall clock's.
	if step := now.Round(0).Sub(w.scanned.Round(0)) - now.Sub(w.scanned); step <= -clockCorrection {
		w.cfg.Log.Warn("the clock has stepped back", "by", -step.Round(time.Second))
		w.recheck()
	}
	w.scanned, w.took, w.nextScan = now, 0, now
}

func (w *watcher) endScan() {
	waiting := w.planner.EndScan(time.Now())
	w.runActions()
	w.afterScan(waiting)
}

func (w *watcher) afterScan(waiting int) {
	if w.OnWaiting != nil {
		w.OnWaiting(waiting)
	}
	for name := range w.dir.Dates {
		if _, known := w.planner.Version(name); !known {
			w.dir.Forget(name)
		}
	}
	if !w.nextScan.IsZero() { // which it is if notifications were lost during this scan
		w.nextScan = time.Now().Add(max(scanEvery, w.took, min(scanPauseFactor*w.took, maxScanPause)))
	}
	if time.Since(w.pruned) >= pruneEvery {
		w.pruned = time.Now()
		w.check(errors.Join(w.cfg.Journal.Prune(w.ctx, w.pruned, w.isPresent), w.loadDates()))
	}
}

// checkRoot ends the watcher if its directory has become a destination of its own topic.
func (w *watcher) checkRoot() bool { return w.check(w.dir.Loops.Check(w.dir.Root)) }

func (w *watcher) recheck() { w.planner.Recheck(time.Now()) }

// receiveWithEntries reads the entries for a batch of events at once. Each event is given what those before it have
// made of its entry, since the planner's changes are saved only afterwards.
func (w *watcher) receiveWithEntries(events []event.Event) {
	found, latest := make([]model.File, len(events)), map[string]model.Entry{}
	for i := range events {
		if f, ours := w.dir.FileAt(events[i].Data.Path); ours {
			found[i], latest[f.Path] = f, model.Entry{}
		}
	}
	paths := slices.Collect(maps.Keys(latest))
	entries, ok := w.entries(paths)
	if !ok {
		return
	}
	for i, path := range paths {
		latest[path] = entries[i]
	}
	for i, f := range found {
		latest[f.Path] = w.planner.Receipt(time.Now(), &events[i], f, latest[f.Path])
	}
}

// newest returns the latest creation time of the generations that a directory's markers follow.
func (w *watcher) newest(dir string) (time.Time, error) {
	prefix, _ := path.Split(w.dir.File(path.Join(dir, "marker")).Path)
	return w.cfg.Journal.Newest(w.ctx, prefix, func(sent string) bool {
		f, ours := w.dir.FileAt(sent)
		return ours && (path.Dir(f.Name) != dir || !w.dir.IsMarker(f.Name))
	})
}
