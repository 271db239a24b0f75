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

// Config names the executors. Either may be empty.
type Config struct {
	Command       string // words, quoted as for a shell, which never sees them
	Webhook       string // a URL
	WebhookSecret string // one key, or several with commas between them
	Timeout       time.Duration
	Concurrency   int          // how many runs the worker claims at once
	Match         filter.Globs // if there are any, the executors run only for paths that match one
}

// Set is the executors of a worker, by name.
type Set struct {
	timeout time.Duration
	paths   filter.Filter
	runners map[string]func(context.Context, *wire.Event) error
}

// New checks the settings.
func New(c Config) (*Set, error) {
	s := &Set{timeout: c.Timeout, paths: filter.Filter{Include: c.Match}, runners: map[string]func(context.Context, *wire.Event) error{}}
	if c.Command != "" {
		command, err := newCommand(c.Command)
		if err != nil {
			return nil, fmt.Errorf("--on-published-exec: %w", err)
		}
		s.runners["exec"] = command.run
	}
	if c.Webhook != "" {
		hook, err := newWebhook(c.Webhook, c.WebhookSecret)
		if err != nil {
			return nil, err
		}
		s.runners["webhook"] = hook.post
	}
	if len(s.runners) > 0 && c.Timeout <= 0 {
		return nil, errors.New("--executor-timeout: is not positive")
	}
	if err := c.Match.Check(); err != nil {
		return nil, fmt.Errorf("--on-published-match: %w", err)
	}
	if len(s.runners) == 0 && len(c.Match) > 0 {
		return nil, errors.New("--on-published-match: needs --on-published-exec or --on-published-webhook")
	}
	return s, nil
}

// Names returns the names of the executors that are set.
func (s *Set) Names() []string { return slices.Sorted(maps.Keys(s.runners)) }

// Run runs the named executor on one event, unless its path does not match. A webhook's error status is a *ResponseError.
func (s *Set) Run(ctx context.Context, name string, notice *wire.Event) error {
	run, ok := s.runners[name]
	if !ok {
		return fmt.Errorf("this worker has no executor %q", name)
	}
	if prefix, is := chunk.MirrorOf(notice.Path); is && !s.paths.AdmitsAllIn(prefix) || !is && !s.paths.Admits(notice.Path) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	err := run(ctx, notice)
	// An answer counts even if its body did not end in time.
	if _, answered := errors.AsType[*ResponseError](err); err != nil && !answered && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("timed out after %s", s.timeout)
	}
	return err
}
