package ledgerload

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"time"
)

// warmFiles are published before the leader is killed.
const warmFiles = 5000

// Outage is what followed the leader's death.
type Outage struct {
	// Resumed is from the SIGKILL until every worker had published a file through the new leader.
	Resumed time.Duration
	// ElectionTimeout is the program's default.
	ElectionTimeout time.Duration
	Elections       int
}

// Failover kills the leader under full load.
func Failover(ctx context.Context, config Config) (o Outage, err error) {
	if o.ElectionTimeout, err = defaultElectionTimeout(ctx, config.Program); err != nil {
		return o, err
	}
	err = run(ctx, config, func(c *cluster) error {
		return c.load.sendDuring(func() error { return c.killLeader(ctx, &o) })
	})
	return o, err
}

func (c *cluster) killLeader(ctx context.Context, o *Outage) error {
	if err := c.load.await(func() bool { return c.load.published.Load() >= warmFiles }); err != nil {
		return err
	}
	leader, err := c.leader(ctx)
	if err != nil {
		return err
	}
	before, err := c.term(ctx)
	if err != nil {
		return err
	}
	killed := time.Now()
	leader.Kill()
	for _, w := range c.load.workers {
		w.lost.Store(true)
	}
	if err := c.load.await(func() bool {
		return !slices.ContainsFunc(c.load.workers, func(w *worker) bool { return w.resumed.Load() == nil })
	}); err != nil {
		return err
	}
	for _, w := range c.load.workers {
		o.Resumed = max(o.Resumed, w.resumed.Load().Sub(killed))
	}
	after, err := c.term(ctx)
	o.Elections = after - before
	return err
}

var electionTimeoutHelp = regexp.MustCompile(`(?s)--election-timeout.*?\(default:\s+(\w+)\)`)

func defaultElectionTimeout(ctx context.Context, program string) (time.Duration, error) {
	help, err := exec.CommandContext(ctx, program, "coordinator", "--help").Output()
	if err != nil {
		return 0, fmt.Errorf("ask %s for help: %w", program, err)
	}
	match := electionTimeoutHelp.FindSubmatch(help)
	if match == nil {
		return 0, fmt.Errorf("the help of %s has no default for --election-timeout", program)
	}
	return time.ParseDuration(string(match[1]))
}
