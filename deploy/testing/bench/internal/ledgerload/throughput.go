package ledgerload

import (
	"context"
	"syscall"
	"time"
)

// Rate is what a stretch of load achieved and cost.
type Rate struct {
	Files   int64 // published, with their events delivered
	Elapsed time.Duration
	// Processes are the coordinators c1 to c3, and then the workers.
	Processes []Usage
	Leader    string
	Elections int
}

// Workers is the Name of the simulated workers' Usage.
const Workers = "workers"

// Usage is what a process used.
type Usage struct {
	Name string
	CPU  time.Duration
	// PeakMemory is the most bytes resident since the process began. It is 0 for the workers,
	// which share the caller's process.
	PeakMemory int64
}

// PerSecond is files a second.
func (r Rate) PerSecond() float64 { return float64(r.Files) / r.Elapsed.Seconds() }

// CPUPerFile is that of the coordinators together, without the workers'.
func (r Rate) CPUPerFile() time.Duration {
	var sum time.Duration
	for _, p := range r.Processes[:nodes] {
		sum += p.CPU
	}
	return sum / time.Duration(r.Files)
}

// Throughput publishes files for about the given time, as fast as a new cluster takes them.
func Throughput(ctx context.Context, config Config, duration time.Duration) (rate Rate, err error) {
	err = run(ctx, config, func(c *cluster) error {
		began, err := c.read(ctx)
		if err != nil {
			return err
		}
		if err := c.load.sendDuring(func() error { return c.load.sleep(duration) }); err != nil {
			return err
		}
		rate, err = c.since(ctx, began)
		return err
	})
	return rate, err
}

// reading is the counters at one moment.
type reading struct {
	at        time.Time
	files     int64
	term      int
	processes []Usage
}

func (c *cluster) read(ctx context.Context) (r reading, err error) {
	r.at, r.files = time.Now(), c.load.published.Load()
	for _, n := range c.nodes {
		u := Usage{Name: n.Name}
		if u.CPU, err = n.CPUTime(); err != nil {
			return r, err
		}
		if u.PeakMemory, err = n.PeakMemory(); err != nil {
			return r, err
		}
		r.processes = append(r.processes, u)
	}
	var own syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &own); err != nil {
		return r, err
	}
	r.processes = append(r.processes, Usage{Name: Workers, CPU: time.Duration(own.Utime.Nano() + own.Stime.Nano())})
	r.term, err = c.term(ctx)
	return r, err
}

func (c *cluster) since(ctx context.Context, began reading) (Rate, error) {
	now, err := c.read(ctx)
	if err != nil {
		return Rate{}, err
	}
	for i, p := range began.processes {
		now.processes[i].CPU -= p.CPU
	}
	leader, err := c.leader(ctx)
	if err != nil {
		return Rate{}, err
	}
	return Rate{
		Files: now.files - began.files, Elapsed: now.at.Sub(began.at), Processes: now.processes,
		Leader: leader.Name, Elections: now.term - began.term,
	}, nil
}
