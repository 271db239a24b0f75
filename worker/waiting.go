package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/retry"
)

const (
	// announceAfter is how long a start may take before the status hears that the worker waits.
	announceAfter    = 3 * time.Second
	announceInterval = time.Second
	farewellLimit    = time.Second
)

var errUnanswered = errors.New("it has not answered yet")

// renewID gives the worker the id of its next session. Until that begins, it waits under the same id.
func (w *Worker) renewID() {
	w.id.Store(new(fmt.Sprintf("%s-%s", safeName(w.config.Name), strings.ToLower(rand.Text()[:8]))))
}

// NoteWait says that the worker cannot begin until something answers. err is the last failure, or nil if no attempt
// has ended yet.
func (w *Worker) NoteWait(what string, err error) {
	if err == nil {
		err = errUnanswered
	}
	cause := strings.ToValidUTF8(what+": "+err.Error(), "\uFFFD")
	w.waiting.Store(&cause)
	w.problems.Store(&[]string{"waiting for " + cause})
}

// Announce keeps the leader told of what the worker waits for, whenever it is not in a session and so sends no
// heartbeats. Otherwise the status could only say that no worker is running. It goes on until stop is called.
func (w *Worker) Announce(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var announcing sync.WaitGroup
	announcing.Go(func() {
		var last *wire.Beat
		for worked := time.Now(); retry.Sleep(ctx, announceInterval) == nil; {
			id, cause := *w.id.Load(), w.waiting.Load()
			if cause == nil {
				worked, last = time.Now(), nil
			} else if time.Since(worked) >= announceAfter {
				last = &wire.Beat{Worker: id, Waiting: *cause}
				// The worker meets any failure again when it joins, and reports it then.
				if denied, _ := w.config.Coordinators.Announce(ctx, last); denied {
					return
				}
			}
		}
		if last != nil {
			leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellLimit)
			defer cancel()
			// If this fails, the leader forgets the worker within a lease.
			_, _ = w.config.Coordinators.Announce(leaving, &wire.Beat{Worker: last.Worker, Waiting: last.Waiting, Leaving: true})
		}
	})
	return func() {
		cancel()
		announcing.Wait()
	}
}
