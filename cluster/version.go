package cluster

import (
	"context"
	"slices"
)

// WhenSupported calls f if every member, voter or not, says that it can apply
// the given version. No node is added meanwhile, so f may commit the first entry
// that needs it. Otherwise WhenSupported returns the members that did not say so.
func (n *Node[R]) WhenSupported(ctx context.Context, version uint32, f func() error) (behind []Finding, err error) {
	// Check once without the lock, so that waiting for an unreachable node does not block its removal.
	if behind = n.outdatedMembers(ctx, version); len(behind) > 0 {
		return behind, ctx.Err()
	}
	err = n.changeMembership(ctx, func() error {
		if behind = n.outdatedMembers(ctx, version); len(behind) > 0 {
			return ctx.Err()
		}
		return f()
	})
	return behind, err
}

// outdatedMembers returns the members that may not support version. An Empty member is trusted to report its own
// version, since it is either an initial member that has yet to join, or a node that Add will check.
func (n *Node[R]) outdatedMembers(ctx context.Context, version uint32) []Finding {
	return slices.DeleteFunc(n.Inspect(ctx), func(f Finding) bool { return f.Version >= version && f.Condition != Foreign })
}

func (c Config) minVersion() uint32 {
	if c.MinVersion == nil {
		return 0
	}
	return c.MinVersion()
}
