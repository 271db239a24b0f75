// Package executor runs what a user wants done when a file has been published.
package executor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/source/filter"
)

// Config names the executors. Command is the one that is called exec, and Webhook the one that is called webhook.
// Either may be empty.
type Config struct {
	Command       string // words, quoted as for a shell, which never sees them
	Webhook       string // a URL
	WebhookSecret string // one key, or several with commas between them
	Timeout       time.Duration
	Match         filter.Globs // if there are any, those two run only for paths that match one

	Named       []Named
	Concurrency int // how many runs the worker claims at once
}

// Named is a further executor, which has either a Command or a Webhook. Its fields are like Config's.
type Named struct {
	Origin string // where it is defined, for errors
	Name   string

	Command, Webhook, WebhookSecret string
	Timeout                         time.Duration
	Match                           filter.Globs
}

// maxExecutors bounds the runs that the ledger queues for each file.
const maxExecutors = 32

// Set is the executors of a worker, by name.
type Set struct{ runners map[string]runner }

type runner struct {
	run     func(context.Context, *wire.Event) error
	timeout time.Duration
	paths   filter.Filter
}

// New checks the settings.
func New(c Config) (*Set, error) {
	s := &Set{runners: map[string]runner{}}
	paths := filter.Filter{Include: c.Match}
	if c.Command != "" {
		command, err := newCommand(c.Command)
		if err != nil {
			return nil, fmt.Errorf("--on-published-exec: %w", err)
		}
		s.runners["exec"] = runner{command.run, c.Timeout, paths}
	}
	if c.Webhook != "" {
		hook, err := newWebhook(c.Webhook, c.WebhookSecret)
		if errors.Is(err, errNoURL) {
			return nil, fmt.Errorf("--on-published-webhook: %w", err)
		} else if err != nil {
			return nil, err
		}
		s.runners["webhook"] = runner{hook.post, c.Timeout, paths}
	}
	if len(s.runners)+len(c.Named) > 0 && c.Timeout <= 0 {
		return nil, errors.New("--executor-timeout: is not positive")
	}
	if err := c.Match.Check(); err != nil {
		return nil, fmt.Errorf("--on-published-match: %w", err)
	}
	if len(s.runners) == 0 && len(c.Match) > 0 {
		return nil, errors.New("--on-published-match: needs --on-published-exec or --on-published-webhook")
	}
	for _, e := range c.Named {
		if err := s.add(e); err != nil {
			return nil, fmt.Errorf("%s: %w", e.Origin, err)
		}
	}
	return s, nil
}

func (s *Set) add(e Named) error {
	switch _, taken := s.runners[e.Name]; {
	case e.Name == "":
		return errors.New("the executor has no name")
	case taken:
		return fmt.Errorf("another executor is named %q", e.Name)
	case len(s.runners) == maxExecutors:
		return fmt.Errorf("a pipeline may have at most %d executors", maxExecutors)
	case (e.Command == "") == (e.Webhook == ""):
		return fmt.Errorf("the executor %q must have either exec or webhook", e.Name)
	}
	if err := wire.CheckExecutor(e.Name); err != nil {
		return err
	}
	if err := e.Match.Check(); err != nil {
		return fmt.Errorf("match: %w", err)
	}
	r := runner{timeout: e.Timeout, paths: filter.Filter{Include: e.Match}}
	if e.Command != "" {
		command, err := newCommand(e.Command)
		if err != nil {
			return fmt.Errorf("the executor %q: %w", e.Name, err)
		}
		r.run = command.run
	} else {
		hook, err := newWebhook(e.Webhook, e.WebhookSecret)
		if err != nil {
			return fmt.Errorf("webhook: %w", err)
		}
		r.run = hook.post
	}
	s.runners[e.Name] = r
	return nil
}

// Names returns the names of the executors that are set.
func (s *Set) Names() []string { return slices.Sorted(maps.Keys(s.runners)) }

// Run runs the named executor on one event, unless its path does not match. A webhook's error status is a *ResponseError.
func (s *Set) Run(ctx context.Context, name string, notice *wire.Event) error {
	r, ok := s.runners[name]
	if !ok {
		return fmt.Errorf("this worker has no executor %q", name)
	}
	if prefix, is := chunk.MirrorOf(notice.Path); is && !r.paths.AdmitsAllIn(prefix) || !is && !r.paths.Admits(notice.Path) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	err := r.run(ctx, notice)
	// An answer counts even if its body did not end in time.
	if _, answered := errors.AsType[*ResponseError](err); err != nil && !answered && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("timed out after %s", r.timeout)
	}
	return err
}
