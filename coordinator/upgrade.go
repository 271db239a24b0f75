package coordinator

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"chunkline/cluster"
	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
)

// errNotUpgraded holds back this release's workers and an operator's changes, which an older replica would apply differently.
var errNotUpgraded = api.Errorf(http.StatusConflict, "this needs format %d of the ledger, which is switched on once every coordinator is upgraded", wire.Version)

func upgradeTo(format uint32) *wire.Submission {
	return &wire.Submission{Version: format, Ops: []*wire.Op{{Kind: &wire.Op_Upgrade{Upgrade: &wire.Upgrade{Version: format}}}}}
}

// format returns the ledger format that is switched on.
func (r *replica) format() (format uint32) {
	r.with(func(l *ledger.Ledger) { format = l.Version() })
	return format
}

// upgrade switches this release's format on if every member supports it, and
// reports whether the ledger has that format now.
func (c *coordinator) upgrade(ctx context.Context, t *term) bool {
	from := c.replica.format()
	if from >= wire.Version {
		return true
	}
	behind, err := c.node.WhenSupported(ctx, wire.Version, func() error {
		_, err := c.commit(ctx, t, upgradeTo(wire.Version))
		return err
	})
	if err != nil {
		return false // the term is ending, or the lead is being passed on
	}
	var warning, before string
	if len(behind) > 0 {
		warning = fmt.Sprintf("the ledger stays at format %d until every coordinator supports format %d: %s", from, wire.Version, describeBehind(behind))
	}
	c.replica.with(func(*ledger.Ledger) { before, t.upgradeWarning = t.upgradeWarning, warning })
	if warning == "" {
		c.Log.Info("the ledger has a new format, which older releases cannot read", "format", wire.Version)
	} else if warning != before {
		c.Log.Warn("waiting to upgrade the ledger", "reason", warning)
	}
	return warning == ""
}

// describeBehind says what to do about each member that keeps a format from being used.
func describeBehind(behind []cluster.Finding) string {
	var advice []string
	for _, f := range behind {
		switch f.Condition {
		case cluster.Silent:
			advice = append(advice, f.ID+" does not answer, so start it or remove it")
		case cluster.Foreign:
			advice = append(advice, f.ID+" holds another cluster, so remove it")
		default:
			advice = append(advice, f.ID+" runs an older release, so upgrade it")
		}
	}
	return strings.Join(advice, "; ")
}
