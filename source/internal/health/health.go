// Package health checks what a watcher needs in order to send: Kafka, and its directory.
package health

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/internal/model"
	"chunkline/source/internal/scan"
	"chunkline/source/kafka"
	"chunkline/source/retry"
)

const (
	checkEvery   = 5 * time.Second
	recheckEvery = time.Second // after a failure
	checkTimeout = 5 * time.Second
	// kafkaGrace is how long Kafka may fail before that is a problem, so that an election is none.
	kafkaGrace = 10 * time.Second
	// warnEvery is how often a problem that lasts is logged.
	warnEvery = 30 * time.Second
)

var errNotReached = errors.New("Kafka has not been reached yet") //nolint:staticcheck // it begins with a name

// healthCheck is something that a watcher needs in order to send.
type healthCheck struct {
	// probe returns why it is not there. It may outlast its context, as a call to a hung file system does.
	probe func(context.Context) error
	// hung is the problem while a probe is overdue.
	hung error
	// grace is how long probes may fail, once one has passed, before that is a problem.
	grace time.Duration
	// problem is the current one, or nil. It belongs to Monitor.mu.
	problem error
}

// Monitor checks what a watcher needs. It has its own Kafka client, so that it also
// works while there is nothing to send, and while there is no session.
type Monitor struct {
	log        *slog.Logger
	onProblems func([]string)
	// Advanced is set as chunks are acknowledged. That spares a probe, which would queue behind them on a full link.
	Advanced atomic.Bool

	mu     sync.Mutex
	checks []*healthCheck
}

// Config is a monitor's settings.
type Config struct {
	Kafka []kgo.Opt
	Topic string
	Log   *slog.Logger
	// OnProblems, if set, is told every few seconds what the problems are.
	OnProblems func([]string)
}

// Start checks Kafka and a directory until stop is called.
func Start(ctx context.Context, c Config, dir string) (m *Monitor, stop func(), err error) {
	client, err := kgo.NewClient(slices.Concat(c.Kafka, []kgo.Opt{kgo.RequestRetries(2), kgo.DisableClientMetrics()})...)
	if err != nil {
		return nil, nil, fmt.Errorf("connect to Kafka: %w", err)
	}
	m = &Monitor{log: c.Log, onProblems: c.OnProblems}
	var wasMounted atomic.Bool
	m.checks = []*healthCheck{{
		probe: func(ctx context.Context) error {
			if m.Advanced.Swap(false) {
				return nil
			}
			return probeKafka(ctx, client, c.Topic)
		},
		hung: errNoBroker, grace: kafkaGrace, problem: errNotReached,
	}, {
		probe: func(context.Context) error { return probeDirectory(dir, &wasMounted) },
		hung:  fmt.Errorf("the watched directory %s does not answer", dir),
	}}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, check := range m.checks {
		running.Go(func() { m.follow(ctx, check) })
	}
	return m, func() {
		cancel()
		running.Wait()
		client.Close()
	}, nil
}

// follow probes until ctx ends. It logs a problem at its start, as a reminder, and at its end.
func (m *Monitor) follow(ctx context.Context, check *healthCheck) {
	var passed bool
	var failingSince, logged time.Time
	var result <-chan error // of the probe that is running, so that hung ones do not pile up
	for {
		began := time.Now()
		if result == nil {
			result = check.start(ctx)
		}
		err := check.hung
		select {
		case <-ctx.Done():
		case err = <-result:
			result = nil
		case <-time.After(checkTimeout):
		}
		if ctx.Err() != nil {
			return
		}

		pause := recheckEvery
		if err == nil {
			if !logged.IsZero() {
				m.log.Info("what kept the watcher from sending has cleared", "after", time.Since(failingSince).Round(time.Second))
			}
			passed, failingSince, logged, pause = true, time.Time{}, time.Time{}, checkEvery
		} else if failingSince.IsZero() {
			failingSince = began
		}
		lasting := err != nil && time.Since(failingSince) >= check.grace
		if lasting && (logged.IsZero() || time.Since(logged) >= warnEvery) {
			logged = time.Now()
			m.log.Warn("the watcher is not ready", "reason", err)
		}
		if err == nil || lasting || !passed {
			m.set(check, err)
		}
		if retry.Sleep(ctx, pause) != nil {
			return
		}
	}
}

func (c *healthCheck) start(ctx context.Context) <-chan error {
	result := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		result <- c.probe(ctx)
	}()
	return result
}

func (m *Monitor) set(check *healthCheck, problem error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if check.problem = problem; m.onProblems == nil {
		return
	}
	var problems []string
	for _, c := range m.checks {
		if c.problem != nil {
			problems = append(problems, c.problem.Error())
		}
	}
	m.onProblems(problems)
}

var errNoBroker = errors.New("cannot reach Kafka: no broker answers")

func probeKafka(ctx context.Context, client *kgo.Client, name string) error {
	topics, _, err := kafka.Describe(ctx, client, name)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errNoBroker
	case err != nil:
		return fmt.Errorf("cannot reach Kafka: %w", err)
	case topics[0].Err != nil:
		return fmt.Errorf("cannot use the Kafka topic %q: %w", name, topics[0].Err)
	case len(topics[0].Writable()) == 0:
		return fmt.Errorf("cannot write to Kafka: %w", topics[0].Outage())
	}
	return nil
}

// probeDirectory remembers in wasMounted that the directory has been a mount point, since a volume that is
// unmounted leaves an empty directory.
func probeDirectory(dir string, wasMounted *atomic.Bool) error {
	switch err := readOneName(dir); {
	case err == nil, errors.Is(err, io.EOF):
		if scan.IsMountPoint(dir) {
			wasMounted.Store(true)
		} else if wasMounted.Load() {
			return fmt.Errorf("the watched directory %s is no longer mounted", dir)
		}
		return nil
	case model.IsNotExist(err):
		return fmt.Errorf("the watched directory %s is gone", dir)
	default:
		return fmt.Errorf("the watched directory %s cannot be read: %w", dir, scan.Cause(err))
	}
}

// readOneName lists a directory, since stat still finds one that was removed while it is mounted in a container.
func readOneName(dir string) error {
	if info, err := os.Stat(dir); err != nil {
		return err
	} else if !info.IsDir() {
		return os.ErrNotExist
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Readdirnames(1)
	return err
}
