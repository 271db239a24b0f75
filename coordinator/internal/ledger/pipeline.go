package ledger

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// Timers that need no setting of their own are counted in leases.
const (
	sweepLeases = 20 // between sweeps; a segment must be reported within this
	stallLeases = 4  // until a stalled generation expires
)

// recheckLeases are the times after a lease expiry at which the path is rechecked.
var recheckLeases = [...]int64{4, 60}

func (l *Ledger) leases(n int64) int64 { return n * l.head.Settings.Lease }

func (l *Ledger) configure(c *wire.Configure) {
	l.head.Settings = c.Settings
	if l.head.Cluster == "" {
		l.head.Cluster, l.head.Epoch, l.head.Began = c.Seed, c.Seed, l.head.Time
		l.head.Sweep.Due = l.head.Clock + l.leases(sweepLeases)
	}
}

// Terms returns what a worker is told on joining, and with each heartbeat.
func (l *Ledger) Terms() *wire.Terms {
	return &wire.Terms{
		Epoch: l.head.Epoch, Cluster: l.head.Cluster, Lease: l.head.Settings.GetLease(), Round: l.head.Round, Version: l.Version(),
		Site: l.head.Pipeline.GetDirectory(),
	}
}

// join lets the first worker set the pipeline, and holds the others to it, and to the directory
// that the first of them saw.
func (l *Ledger) join(theirs *wire.Pipeline) (refusal string) {
	normalize(theirs)
	l.head.Decrypts = l.head.Decrypts || theirs.Decrypts
	keeping := theirs.Keeping
	theirs.Keeping = nil
	// A worker that is refused may belong to another cluster, so it has no say in which versions are discarded.
	if refusal = l.agree(theirs); refusal == "" {
		l.setKeeping(keeping)
	}
	return refusal
}

// agree records the first pipeline, and says how a later one differs from it.
func (l *Ledger) agree(theirs *wire.Pipeline) (refusal string) {
	ours := l.head.Pipeline
	if ours == nil {
		l.head.Pipeline = theirs
		return ""
	}
	if !slices.Equal(ours.Topics, theirs.Topics) || ours.Group != theirs.Group || ours.Staging != theirs.Staging || ours.Dest != theirs.Dest ||
		ours.Guarantee != theirs.Guarantee || ours.EventsTopic != theirs.EventsTopic || ours.Signed != theirs.Signed || !slices.Equal(ours.Executors, theirs.Executors) ||
		l.v4() && (!slices.Equal(ours.Include, theirs.Include) || !slices.Equal(ours.Exclude, theirs.Exclude)) {
		return reason.OtherPipeline(ours, theirs)
	}
	ours.Directory = cmp.Or(ours.Directory, theirs.Directory)
	// A bucket is the same for as long as its URL is. Its workers take the id from the ledger, since a lifecycle rule
	// may have expired the object that holds it.
	if theirs.Directory != ours.Directory && strings.HasPrefix(ours.Dest, "file:") {
		return reason.OtherDirectory(ours.Dest, ours.Directory, theirs.Directory)
	}
	return ""
}

func normalize(p *wire.Pipeline) {
	p.Topics = slices.Compact(slices.Sorted(slices.Values(p.Topics)))
	p.Executors = slices.Compact(slices.Sorted(slices.Values(p.Executors)))
	p.Include = slices.Compact(slices.Sorted(slices.Values(p.Include)))
	p.Exclude = slices.Compact(slices.Sorted(slices.Values(p.Exclude)))
}

func (l *Ledger) guarantee() wire.Guarantee { return l.head.Pipeline.GetGuarantee() }

// setPipeline leaves it to the usual repairs to follow a move: segments that
// are not in the new staging area, and parts that are not at the new
// destination, are found missing and restored.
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
	l.checkWoken()
}

// beginEpoch ends every lease, and has workers read again from the ledger's offsets.
func (l *Ledger) beginEpoch(epoch string) {
	l.head.Epoch, l.head.Began = epoch, l.head.Time
	l.head.QuietUntil = l.head.Clock + l.leases(1)
	for _, lease := range l.Leases() {
		l.expireLease(&wire.LeaseExpiry{Token: lease.Token, Confirmations: lease.Confirmations})
	}
	for _, p := range l.head.Partitions {
		p.IgnoreGroup, p.Unseen = true, l.v4()
	}
	l.wake(l.paths.markers)
	l.editLive((*state.Generation).Live, func(p *state.Path, g *state.Generation) {
		g.Rechecked = false
		l.recheckIfOlder(p, g)
	})
}

// recheckIfOlder has the object rechecked for a generation that is older than the
// epoch. It may have been published already, from records that will not be
// read again, and may have left an upload that no ledger knows.
func (l *Ledger) recheckIfOlder(p *state.Path, g *state.Generation) {
	if g.Live() && !g.Rechecked && g.File.Key.Created.AsTime().Before(time.Unix(0, l.head.Began)) {
		g.Rechecked = true
		l.recheckNow(p)
	}
}

// editLive changes the live generations that match.
func (l *Ledger) editLive(match func(*state.Generation) bool, change func(*state.Path, *state.Generation)) {
	chosen := func(g *state.Generation) bool { return g.Live() && match(g) }
	var names []string
	for name, p := range l.paths.active {
		if p.Newest(chosen) != nil {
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
