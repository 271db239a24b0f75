package worker

import (
	"context"
	"sync"
	"time"

	"chunkline/source/retry"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/record"
	"chunkline/worker/internal/session"
)

// loop runs a session on real time and goroutines.
type loop struct {
	session *session.Session
	posts   chan func()
	room    chan struct{}
	ended   chan struct{} // closed once posts are no longer run
	jobs    sync.WaitGroup
}

func newLoop() *loop {
	return &loop{posts: make(chan func(), 1024), room: make(chan struct{}), ended: make(chan struct{})}
}

func (*loop) Now() time.Time { return time.Now() }

func (*loop) Sleep(ctx context.Context, d time.Duration) error { return retry.Sleep(ctx, d) }

func (l *loop) Go(job func() func()) { l.jobs.Go(func() { l.Post(job()) }) }

func (l *loop) Post(f func()) {
	select {
	case l.posts <- f:
	case <-l.ended:
	}
}

func (l *loop) noteRetention(near map[record.Partition]int64) {
	l.Post(func() { l.session.NearRetention = near })
}

func (l *loop) AwaitRoom(ctx context.Context) error {
	ran := make(chan struct{})
	l.Post(func() { close(ran) })
	for _, signal := range []chan struct{}{ran, l.room} {
		select {
		case <-signal:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// run steps the session until it has stopped or drained. It calls ticked now and then.
func (l *loop) run(ticked func()) {
	defer close(l.ended)
	ticker := time.NewTicker(job.Tick / 2)
	defer ticker.Stop()
	for l.session.Step(); l.session.Err() == nil && !l.session.Drained(); l.session.Step() {
		var room chan struct{}
		if l.session.Stager.HasCapacity() {
			room = l.room
		}
		select {
		case room <- struct{}{}:
		case <-ticker.C:
			ticked()
		case f := <-l.posts:
			f()
			for range len(l.posts) {
				(<-l.posts)()
			}
		}
	}
}
