package ledger

import (
	"fmt"
	"slices"
	"strings"

	"chunkline/coordinator/api/wire"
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
		l.head.Cluster, l.head.Epoch = c.Seed, c.Seed
		l.head.Sweep.Due = l.head.Clock + l.leases(sweepLeases)
	}
}

func (l *Ledger) terms() *wire.Terms {
	return &wire.Terms{Epoch: l.head.Epoch, Cluster: l.head.Cluster, Lease: l.head.Settings.GetLease(), Round: l.head.Round}
}

// join lets the first worker set the pipeline, and holds the others to it.
func (l *Ledger) join(theirs *wire.Pipeline) error {
	slices.Sort(theirs.Topics)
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
	} {
		if setting.ours != setting.theirs {
			differences = append(differences, fmt.Sprintf("%s is %q here and %q in the cluster", setting.flag, setting.theirs, setting.ours))
		}
	}
	if differences != nil {
		return fmt.Errorf("this cluster serves another pipeline: %s", strings.Join(differences, "; "))
	}
	return nil
}
