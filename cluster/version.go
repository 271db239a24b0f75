package cluster

import (
	"context"
	"slices"
)

// WhenSupported calls f if every member, voter or not, says that it can apply
// the given version. No node is added meanwhile, so f may commit the first entry
// that needs it. Otherwise WhenSupported returns the members that did not say so.
func (n *Node[R]) WhenSupported(ctx context.Context, version uint32, f func() error) (behind []Finding, err error) {
	// The first round holds up no change, such as removing the very node that is silent.
	if behind = n.behind(ctx, version); len(behind) > 0 {
		return behind, ctx.Err()
	}
	err = n.change(ctx, func() error {
		if behind = n.behind(ctx, version); len(behind) > 0 {
			return ctx.Err()
		}
		return f()
	})
	return behind, err
}

// behind takes an Empty member at its word, since that is either a founder that
// has yet to join, or a node that must pass Add.
func (n *Node[R]) behind(ctx context.Context, version uint32) []Finding {
	return slices.DeleteFunc(n.Inspect(ctx), func(f Finding) bool { return f.Version >= version && f.Condition != Foreign })
}

func (c Config) minVersion() uint32 {
	if c.MinVersion == nil {
		return 0
	}
	return c.MinVersion()
}
