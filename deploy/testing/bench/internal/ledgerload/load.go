package ledgerload

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	workers = 4
	// jobs is how many files a worker has under way, as in its engine.
	jobs = 256
)

// load is the simulated workers, and what they have done so far.
type load struct {
	workers []*worker

	// ctx ends with the first failure.
	ctx        context.Context
	fail       context.CancelCauseFunc
	background sync.WaitGroup

	begun, published, events atomic.Int64
}

func startLoad(ctx context.Context, urls []string) (*load, error) {
	l := &load{}
	l.ctx, l.fail = context.WithCancelCause(ctx)
	for number := range workers {
		w, err := join(l, urls, number)
		if err != nil {
			l.close()
			return nil, err
		}
		l.workers = append(l.workers, w)
		for _, duty := range []func() error{w.claimTasks, w.claimRefetches, w.heartbeat, w.commitOffsets} {
			l.background.Go(func() { l.fail(duty()) })
		}
	}
	return l, nil
}

func (l *load) close() {
	l.fail(nil)
	l.background.Wait()
	for _, w := range l.workers {
		w.link.Close()
		w.client.Close()
	}
}

// send publishes new files for as long as more, which is given the number begun so far, says so.
// It returns once the workers have also been given the files' events.
func (l *load) send(more func(begun int64) bool) error {
	var group errgroup.Group
	for _, w := range l.workers {
		for range jobs {
			group.Go(func() error {
				for n := l.begun.Load(); more(n); n = l.begun.Load() {
					if !l.begun.CompareAndSwap(n, n+1) {
						continue
					}
					if err := w.publish(n); err != nil {
						l.fail(err)
						return context.Cause(l.ctx)
					}
				}
				return nil
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return l.await(func() bool { return l.events.Load() >= l.published.Load() })
}

func (l *load) sendUpTo(files int64) error {
	return l.send(func(begun int64) bool { return begun < files })
}

// sendDuring keeps the load up while f runs.
func (l *load) sendDuring(f func() error) error {
	var done atomic.Bool
	sent := make(chan error, 1)
	go func() { sent <- l.send(func(int64) bool { return !done.Load() }) }()
	err := f()
	done.Store(true)
	return errors.Join(err, <-sent)
}

func (l *load) await(condition func() bool) error {
	for !condition() {
		if err := l.sleep(2 * time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (l *load) sleep(d time.Duration) error {
	select {
	case <-l.ctx.Done():
		return context.Cause(l.ctx)
	case <-time.After(d):
		return nil
	}
}
