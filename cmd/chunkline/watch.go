package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
	"chunkline/cmd/internal/sender"
	"chunkline/source"
)

// debtOverhead is what the heap may grow by for each file that a site lacks. Without it, a large backlog for many
// sites would keep the garbage collector running.
const debtOverhead = 128

type watchCmd struct {
	Dir string `arg:"" help:"Directory whose files are sent under their relative names."`

	senderFlags
	healthFlags
	MinAge  time.Duration `default:"5s" placeholder:"DURATION" help:"How long a file must be seen unchanged before it is sent (default: ${default})."`
	MaxWait time.Duration `placeholder:"DURATION" help:"Send a file that has kept changing or stayed open for writing for this long as it is then (default: only once it is at rest and closed)."`
	After   string        `default:"keep" enum:"keep,move,delete" placeholder:"ACTION" help:"What to do with a file once every site has it: keep, move or delete (default: ${default})."`
	MoveTo  string        `type:"path" placeholder:"DIR" help:"Where --after move puts files, on the same file system."`
	Resends int           `default:"3" placeholder:"N" help:"How many times one version of a file is sent again at once after a failure that a resend can fix; 0 also turns receipts and catching up off, unless --after, --delta or --last needs them (default: ${default})."`

	ClosedAfter       time.Duration `placeholder:"DURATION" help:"Where writers are invisible, as on NFS, let --after take a file that has been unchanged for this long (default: it stays)."`
	NoDefaultExcludes bool          `help:"Also send hidden names, *.tmp and *.part."`
}

func (c *watchCmd) Run(ctx context.Context, log *slog.Logger, out *output.Console, r *reloader) error {
	changes, stop := reloads(ctx, r, func(fresh *cli) (source.Reload, error) {
		w := &fresh.Watch
		return source.Reload{Timetable: w.RateLimit.Table(), Include: w.Include, Exclude: w.Exclude, First: w.First}, nil
	}, "rate-limit", "include", "exclude", "first")
	defer stop()
	stateName, err := watchStateName(c.Topic, c.Dir)
	if err != nil {
		return err
	}
	cfg, err := c.config(log, out, stateName)
	if err != nil {
		return err
	}
	settings := source.WatchConfig{
		Config: cfg, MinAge: c.MinAge, MaxWait: c.MaxWait, ClosedAfter: c.ClosedAfter, NoDefaultExcludes: c.NoDefaultExcludes,
		After: source.After(c.After), MoveTo: c.MoveTo, Resends: c.Resends, Reloads: changes,
	}
	problems, metrics := sender.Instrument(&settings)
	onSites := settings.OnSites
	settings.OnSites = func(sites []source.Site) {
		onSites(sites)
		limit := c.Memory + senderOverhead
		for _, site := range sites {
			limit += config.ByteSize(site.Lacks) * debtOverhead
		}
		limitMemory(limit)
	}
	if c.DryRun {
		c.Listen = "" // a watcher that is already running may have the address
	}
	return output.Serve(c.Listen, problems, metrics, func() error {
		return senderError(source.Watch(ctx, settings, c.Dir))
	})
}

// watchStateName names a watcher's default state directory. Each directory and topic has one of its own, so that one
// user can run several watchers.
func watchStateName(topic, dir string) (string, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return "", fmt.Errorf("watch %s: %w", dir, err)
	}
	digest := sha256.Sum256([]byte(topic + ":" + absolute))
	return fmt.Sprintf("watch-%x", digest[:8]), nil
}
