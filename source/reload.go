package source

import (
	"context"
	"fmt"
	"os"
	"slices"

	"chunkline/source/internal/scan"
	"chunkline/source/timetable"
)

// Reload is the settings that a running watcher can change. Each replaces that of its Config, even if it is empty.
type Reload struct {
	Timetable               timetable.Table // also replaces RateLimit
	Include, Exclude, First []string
}

// watchAndReload watches until ctx ends. Other globs take the watcher's work up afresh from its journal, as a restart
// does, so that they also apply to the files that are queued or half sent.
func (c *WatchConfig) watchAndReload(ctx context.Context, dir string) error {
	for {
		running, stop := context.WithCancel(ctx)
		ended, current := make(chan error, 1), *c
		go func() { ended <- current.watch(running, dir) }()
		for restart := false; !restart; {
			select {
			case err := <-ended:
				stop()
				return err
			case r, open := <-c.Reloads:
				if !open {
					c.Reloads = nil
				} else if changed, err := c.reload(r, dir); err != nil {
					c.Log.Error("the settings were not reloaded, and stay as they were", "reason", err)
				} else {
					restart = changed
				}
			}
		}
		stop()
		if err := <-ended; err != nil && ctx.Err() == nil {
			c.Log.Debug("the watcher has stopped for its new settings", "reason", err)
		} else if ctx.Err() != nil {
			return nil //nolint:nilerr // a watcher that was told to stop has not failed
		}
	}
}

// reload takes all of r or nothing, and reports whether the globs have changed.
func (c *WatchConfig) reload(r Reload, dir string) (changed bool, err error) {
	next := *c
	next.RateLimit, next.Timetable, next.Include, next.Exclude, next.First = 0, r.Timetable, r.Include, r.Exclude, r.First
	if err := next.completeOptions(); err != nil {
		return false, err
	}
	if err := next.completeMirror(); err != nil {
		return false, err
	}
	changed = !slices.Equal(c.Include, r.Include) || !slices.Equal(c.Exclude, r.Exclude) || !slices.Equal(c.First, r.First)
	if _, err := os.Stat(dir); err != nil && changed { // a running watcher waits for it, and a starting one fails
		return false, fmt.Errorf("watch %s: %w", dir, scan.Cause(err))
	}
	*c = next
	c.limiter.Follow(r.Timetable)
	c.Log.Info("reloaded the rate limit and the filters", "include", r.Include, "exclude", r.Exclude, "first", r.First)
	return changed, nil
}
