package ledger

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledger/internal/state"
)

// Timers that need no setting of their own are counted in leases.
const (
	sweepLeases     = 20 // between sweeps; a segment must be reported within this
	suspicionLeases = 4  // until a suspect generation expires
)

// recheckLeases are the times after a lapse at which the path is looked at.
var recheckLeases = [...]int64{4, 60}

func (l *Ledger) leases(n int64) int64 { return n * l.head.Settings.Lease }

func (l *Ledger) configure(c *wire.Configure) {
	l.head.Settings = c.Settings
	if l.head.Cluster == "" {
		l.head.Cluster, l.head.Epoch, l.head.Began = c.Seed, c.Seed, l.head.Time
		l.head.Sweep.Due = l.head.Clock + l.leases(sweepLeases)
	}
}

func (l *Ledger) terms() *wire.Terms {
	return &wire.Terms{
		Epoch: l.head.Epoch, Cluster: l.head.Cluster, Lease: l.head.Settings.GetLease(), Round: l.head.Round, Version: l.Version(),
	}
}

// join lets the first worker set the pipeline, and holds the others to it.
func (l *Ledger) join(theirs *wire.Pipeline) error {
	normalize(theirs)
	ours := l.head.Pipeline
	if ours == nil {
		l.head.Pipeline = theirs
		return nil
	}
	var differences []string
	for _, setting := range []struct{ flag, ours, theirs string }{
		{"--topic", strings.Join(ours.Topics, ","), strings.Join(theirs.Topics, ",")},
		{"--group", ours.Group, theirs.Group},
		{"--staging", ours.Staging, theirs.Staging},
		{"--dest", ours.Dest, theirs.Dest},
		{"--guarantee", ours.Guarantee.Name(), theirs.Guarantee.Name()},
		{"--events-topic", ours.EventsTopic, theirs.EventsTopic},
		{"the list of executors", strings.Join(ours.Executors, ","), strings.Join(theirs.Executors, ",")},
	} {
		if setting.ours != setting.theirs {
			differences = append(differences, fmt.Sprintf("%s is %q here and %q in the cluster", setting.flag, setting.theirs, setting.ours))
		}
	}
	if differences != nil {
		return fmt.Errorf("this cluster serves another pipeline: %s (chunkline pipeline set changes the cluster's)", strings.Join(differences, "; "))
	}
	return l.joinDirectory(theirs.Directory)
}

func normalize(p *wire.Pipeline) {
	p.Topics = slices.Compact(slices.Sorted(slices.Values(p.Topics)))
	p.Executors = slices.Compact(slices.Sorted(slices.Values(p.Executors)))
}

func (l *Ledger) guarantee() wire.Guarantee { return l.head.Pipeline.GetGuarantee() }

// setPipeline leaves it to the usual repairs to follow a move: segments that
// are not in the new staging area, and parts that are not at the new
// destination, are found missing and refetched.
func (l *Ledger) setPipeline(op *wire.SetPipeline) {
	if op.Epoch == l.head.Epoch {
		return
	}
	normalize(op.Pipeline)
	if before := l.head.Pipeline; before.GetDest() == op.Pipeline.Dest && !op.NewDirectory {
		op.Pipeline.Directory = before.GetDirectory()
	}
	l.head.Pipeline = op.Pipeline
	l.beginEpoch(op.Epoch)
	for _, n := range l.runNumbers() {
		if !slices.Contains(op.Pipeline.Executors, l.head.Runs[n].Executor) {
			l.removeRun(n)
		}
	}
}

// NewEpoch must be called on a ledger that was restored from a backup, or
// recovered from a minority, before it serves again: the world has moved on
// since its last command. The epoch is a random name of letters and digits.
func (l *Ledger) NewEpoch(epoch string, now time.Time) {
	if l.head.Settings == nil {
		return // it never served, and its first leader will name its epoch
	}
	l.head.Time = now.UnixNano()
	// Tokens may have been given out since. No ledger gives one a microsecond.
	l.head.LastToken = max(l.head.LastToken, uint64(max(0, now.UnixMicro())))
	l.beginEpoch(epoch)
}

// beginEpoch ends every lease, and has workers read again from the ledger's offsets.
func (l *Ledger) beginEpoch(epoch string) {
	l.head.Epoch, l.head.Began = epoch, l.head.Time
	l.head.QuietUntil = l.head.Clock + l.leases(1)
	for _, lease := range l.allLeases() {
		l.lapse(&wire.Lapse{Token: lease.Token, Confirmations: lease.Confirmations})
	}
	for _, p := range l.head.Partitions {
		p.Overrule = true
	}
	l.editLive(live, func(p *state.Path, g *state.Generation) {
		g.Inherited = false
		l.inherit(p, g)
	})
}

// inherit has the object looked at for a generation that is older than the
// epoch. It may have been published already, from records that will not be
// read again, and may have left an upload that no ledger knows.
func (l *Ledger) inherit(p *state.Path, g *state.Generation) {
	if live(g) && !g.Inherited && g.File.Key.Created.AsTime().Before(time.Unix(0, l.head.Began)) {
		g.Inherited = true
		l.recheckNow(p)
	}
}

// editLive changes the live generations that match.
func (l *Ledger) editLive(match func(*state.Generation) bool, change func(*state.Path, *state.Generation)) {
	chosen := func(g *state.Generation) bool { return live(g) && match(g) }
	var names []string
	for name, p := range l.paths.active {
		if first(p, chosen) != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		l.edit(name, func(p *state.Path) {
			for _, g := range p.Generations {
				if chosen(g) {
					change(p, g)
				}
			}
		})
	}
}
