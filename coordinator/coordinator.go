// Package coordinator serves the ledger from a Raft node: it turns workers'
// calls and the passing of time into commands, and answers the HTTP API.
package coordinator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"chunkline/cluster"
	"chunkline/coordinator/api/wire"
)

// minLease is the shortest lease. A write's signature must expire within the
// lease, and S3 dates signatures in whole seconds.
const minLease = 4 * time.Second

// Config describes a coordinator.
type Config struct {
	Node     cluster.Config
	Settings Settings
	Security Security
	Log      *slog.Logger
}

// Settings are the ledger's limits. Those of the node that leads apply.
type Settings struct {
	Lease       time.Duration
	ExpireAfter time.Duration // for a generation without progress
	// StuckAfter is how long a generation may wait for a chunk before the status calls it stuck, and an
	// older one is published in its place. At 0 it is the default.
	StuckAfter    time.Duration
	ForgetAfter   time.Duration // for a finished path
	MaxPaths      int64         // finished paths
	MaxUnfinished int64         // generations
	MaxClockAhead time.Duration // of a sender's clock
}

// DefaultSettings returns the limits that suit most pipelines.
func DefaultSettings() Settings {
	const day = 24 * time.Hour
	return Settings{
		Lease: 15 * time.Second, ExpireAfter: 7 * day, ForgetAfter: 14 * day, MaxClockAhead: time.Hour,
		MaxUnfinished: 1_000_000, MaxPaths: 2_000_000, StuckAfter: 5 * time.Minute,
	}
}

// Check says why the settings cannot be used, or returns nil.
func (s Settings) Check() error {
	switch {
	case s.Lease < minLease || s.Lease > time.Hour:
		return fmt.Errorf("the lease must be from %s to 1h", minLease)
	case min(s.ExpireAfter, s.ForgetAfter, s.MaxClockAhead) <= 0 || min(s.MaxUnfinished, s.MaxPaths) <= 0 || s.StuckAfter < 0:
		return errors.New("the limits on age, clocks and counts must be positive")
	}
	return nil
}

func (s Settings) wire() *wire.Settings {
	return &wire.Settings{
		Lease: int64(s.Lease), ExpireAfter: int64(s.ExpireAfter), ForgetAfter: int64(s.ForgetAfter),
		MaxClockAhead: int64(s.MaxClockAhead), MaxUnfinished: s.MaxUnfinished, MaxPaths: s.MaxPaths, StuckAfter: int64(s.StuckAfter),
	}
}

type coordinator struct {
	Config
	node       *cluster.Node[*applied]
	replica    *replica
	deliveries prometheus.Histogram
	memory     statusMemory
	// To the leader, without and with this node's certificate.
	anonymous, certified *http.Transport
	standalone           *Standalone // nil in a cluster
}

// Run serves on listener until ctx ends, and then hands the lead over.
func Run(ctx context.Context, config Config, listener net.Listener) error {
	defer listener.Close()
	if err := errors.Join(config.Settings.Check(), config.Security.Check(listener.Addr())); err != nil {
		return err
	}
	config.Node.Dial = config.Security.TLS.Dial
	return run(ctx, config, nil, config.Security.TLS.Listen(listener))
}

func run(ctx context.Context, config Config, standalone *Standalone, listeners ...net.Listener) (err error) {
	secure := config.Security.TLS
	config.Node.Log, config.Node.Token = config.Log, config.Security.Token
	c := &coordinator{
		Config: config, replica: newReplica(), standalone: standalone, deliveries: newDeliveryHistogram(),
		anonymous: &http.Transport{DialContext: secure.DialAnonymously, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute},
		certified: &http.Transport{DialContext: secure.Dial, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute},
	}
	defer c.anonymous.CloseIdleConnections()
	defer c.certified.CloseIdleConnections()
	c.Node.Version, c.Node.MinVersion = wire.Version, c.replica.format
	if c.node, err = cluster.Open(c.Node, c.replica); err != nil {
		return err
	}
	if err := removeIncomingBackups(c.Node.Dir); err != nil {
		c.Log.Warn("an interrupted restore has left a file", "error", err)
	}
	server := &http.Server{
		Handler: c.handler(), ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: time.Minute,
		IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: c.httpLog(),
	}
	if standalone != nil {
		server.Handler = standalone.restrict(server.Handler, c.diskProblem)
	} else {
		c.Log.Info("coordinator started", "id", c.Node.ID, "listen", listeners[0].Addr().String())
	}

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, running := errgroup.WithContext(running)
	group.Go(func() error { return c.node.Run(running, c.lead) })
	if standalone == nil {
		group.Go(func() error {
			c.previewLog(running)
			return nil
		})
	}
	for _, listener := range listeners {
		group.Go(func() error {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return fmt.Errorf("serve HTTP: %w", err)
			}
			return nil
		})
	}
	group.Go(func() error {
		select {
		case <-ctx.Done():
			if standalone == nil {
				c.handOver(running)
			}
		case <-running.Done():
		}
		stop()
		return server.Close()
	})
	return errors.Join(group.Wait(), c.node.Close())
}

func (c *coordinator) handOver(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 3*c.Node.ElectionTimeout)
	defer cancel()
	if err := c.node.HandOver(ctx); err != nil {
		c.Log.Info("stopping without handing the lead over", "reason", err)
	}
}
