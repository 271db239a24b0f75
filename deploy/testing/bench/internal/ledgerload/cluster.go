// Package ledgerload measures the coordinators alone: three real processes with default settings,
// and simulated workers that make a worker's calls for small files without Kafka or a store.
//
// The workers run in the calling process, which should be doing nothing else.
package ledgerload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

const nodes = 3

// Config is what every run needs.
type Config struct {
	Program string // chunkline, from rig.Build
	Dir     string // exists; a run leaves nothing in it
	// Flags are given to every coordinator. A benchmark has none.
	Flags []string
}

type node struct {
	*rig.Process
	rig.Server
	dataDir string
}

type cluster struct {
	rig.ProcessGroup
	nodes []node
	api   *api.Client
	load  *load
}

// run gives measure a new cluster that has a leader and idle workers, and afterwards checks that
// every file was published.
func run(ctx context.Context, config Config, measure func(*cluster) error) (err error) {
	dir, err := os.MkdirTemp(config.Dir, "ledger")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	c := &cluster{}
	if c.Dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, c.Close()); err != nil {
			err = fmt.Errorf("%w\n%s", err, c.Logs())
		}
	}()
	if err := c.start(config); err != nil {
		return err
	}
	if c.api, err = api.NewClient(c.urls()); err != nil {
		return err
	}
	defer c.api.Close()
	if _, err := c.leader(ctx); err != nil {
		return err
	}
	if c.load, err = startLoad(ctx, c.urls()); err != nil {
		return err
	}
	defer c.load.close()
	if err := measure(c); err != nil {
		return err
	}
	return c.check(ctx)
}

func (c *cluster) start(config Config) error {
	var addresses, peers []string
	for i := range nodes {
		address, err := services.FreeAddr()
		if err != nil {
			return err
		}
		addresses, peers = append(addresses, address), append(peers, fmt.Sprintf("c%d=%s", i+1, address))
	}
	for i, address := range addresses {
		id := fmt.Sprintf("c%d", i+1)
		dataDir := filepath.Join(c.Dir, id)
		args := []string{"coordinator", "--id", id, "--data-dir", dataDir, "--listen", address, "--peers", strings.Join(peers, ",")}
		process, err := c.Spawn(id, config.Program, nil, append(args, config.Flags...)...)
		if err != nil {
			return err
		}
		c.nodes = append(c.nodes, node{process, rig.Server{URL: "http://" + address}, dataDir})
	}
	return nil
}

func (c *cluster) urls() (urls []string) {
	for _, n := range c.nodes {
		urls = append(urls, n.URL)
	}
	return urls
}

func (c *cluster) leader(ctx context.Context) (leader node, err error) {
	err = c.Await(ctx, "a leader", func() error {
		status, err := c.api.Status(ctx)
		i := slices.IndexFunc(c.nodes, func(n node) bool { return n.Name == status.Leader })
		if i < 0 {
			return errors.Join(errors.New("there is none"), err)
		}
		leader = c.nodes[i]
		return nil
	})
	return leader, err
}

// check compares the ledger's counts with what the workers sent and were told.
func (c *cluster) check(ctx context.Context) error {
	files := c.load.published.Load()
	return c.Await(ctx, "every file and event", func() error {
		s, err := c.api.Status(ctx)
		events := c.load.events.Load()
		if err == nil && (s.Files != api.Counts{Published: files} || s.Totals != api.Totals{Published: files, Bytes: files * fileSize} ||
			s.QueuedEvents != 0 || events != files) {
			return fmt.Errorf("%d files were sent and %d events came; the ledger has %+v, %+v and %d events queued", files, events, s.Files, s.Totals, s.QueuedEvents)
		}
		return err
	})
}
