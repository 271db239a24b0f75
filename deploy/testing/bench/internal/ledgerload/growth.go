package ledgerload

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"
)

// Grown compares one cluster at two sizes.
type Grown struct {
	Small, Large Size
	// Snapshots has one of each node, which holds at least Large.Paths and was written under load.
	Snapshots []Snapshot
	// Elections are those from the first file until after the snapshots.
	Elections int
}

// Size is a cluster that remembers a number of paths.
type Size struct {
	Paths int64
	// Rate is that from a fifth below Paths to a fifth above. So it has its share of the snapshots
	// and garbage collections, which are rarer and longer as the ledger grows.
	Rate Rate
	// Median latencies of the leader, without load: GET /v1/status, and 100 paths of /v1/files.
	Status, Page time.Duration
	// LiveHeap is all that a garbage collection of the leader found in use.
	LiveHeap int64
}

// HeapPerPath is in bytes.
func (s Size) HeapPerPath() float64 { return float64(s.LiveHeap) / float64(s.Paths) }

// Growth fills one cluster past small and then past large paths, which must be at least twice as many.
func Growth(ctx context.Context, config Config, small, large int64) (g Grown, err error) {
	err = run(ctx, config, func(c *cluster) error {
		began, err := c.term(ctx)
		if err != nil {
			return err
		}
		if g.Small, err = c.growPast(ctx, small); err != nil {
			return err
		}
		if g.Large, err = c.growPast(ctx, large); err != nil {
			return err
		}
		if c.snapshots(large, &g.Snapshots) != nil {
			if err := c.load.sendDuring(func() error {
				return c.Await(c.load.ctx, "snapshots", func() error { return c.snapshots(large, &g.Snapshots) })
			}); err != nil {
				return err
			}
		}
		ended, err := c.term(ctx)
		g.Elections = ended - began
		return err
	})
	return g, err
}

// snapshots finds one of each node with at least so many paths.
func (c *cluster) snapshots(paths int64, found *[]Snapshot) error {
	*found = nil
	for _, n := range c.nodes {
		s := n.largestSnapshot()
		if s.Paths < paths {
			return fmt.Errorf("the largest of %s has %d paths", n.Name, s.Paths)
		}
		*found = append(*found, s)
	}
	return nil
}

func (c *cluster) growPast(ctx context.Context, paths int64) (s Size, err error) {
	s.Paths = paths
	if err := c.load.sendUpTo(paths - paths/5); err != nil {
		return s, err
	}
	below, err := c.rateUpTo(ctx, paths)
	if err != nil {
		return s, err
	}
	if err := c.examine(ctx, &s); err != nil {
		return s, err
	}
	if s.Rate, err = c.rateUpTo(ctx, paths+paths/5); err != nil {
		return s, err
	}
	s.Rate.Files += below.Files
	s.Rate.Elapsed += below.Elapsed
	s.Rate.Elections += below.Elections
	for i, p := range below.Processes {
		s.Rate.Processes[i].CPU += p.CPU
	}
	return s, nil
}

func (c *cluster) rateUpTo(ctx context.Context, paths int64) (Rate, error) {
	began, err := c.read(ctx)
	if err != nil {
		return Rate{}, err
	}
	if err := c.load.sendUpTo(paths); err != nil {
		return Rate{}, err
	}
	return c.since(ctx, began)
}

// examine measures the leader at rest.
func (c *cluster) examine(ctx context.Context, s *Size) error {
	leader, err := c.leader(ctx)
	if err != nil {
		return err
	}
	if s.Status, err = leader.latency(ctx, func(int64) string { return "/v1/status" }); err != nil {
		return err
	}
	if s.Page, err = leader.latency(ctx, func(i int64) string { return "/v1/files?after=" + url.QueryEscape(path(i)) }); err != nil {
		return err
	}
	s.LiveHeap, err = leader.liveHeap(ctx)
	return err
}

func (n node) latency(ctx context.Context, route func(int64) string) (time.Duration, error) {
	times := make([]time.Duration, 201)
	for i := range times {
		began := time.Now()
		if _, err := n.get(ctx, route(int64(i))); err != nil {
			return 0, err
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}

// liveHeap asks for pages until their garbage has brought on a collection.
func (n node) liveHeap(ctx context.Context) (int64, error) {
	const collections = "go_gc_duration_seconds_count"
	before, err := n.metric(ctx, collections)
	for now := before; err == nil && now == before; {
		if _, err = n.get(ctx, "/v1/files?limit=1000"); err == nil {
			now, err = n.metric(ctx, collections)
		}
	}
	if err != nil {
		return 0, err
	}
	live, err := n.metric(ctx, "go_gc_heap_live_bytes")
	return int64(live), err
}
