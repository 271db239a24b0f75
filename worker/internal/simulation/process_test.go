package simulation

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/session"
	"chunkline/worker/internal/stager"
	"chunkline/worker/internal/tasks"
)

var (
	errTimeout = errors.New("timed out")
	errDown    = errors.New("connection refused")
)

// process is a worker. It is its session's Scheduler.
type process struct {
	storage.Keeper // no task keeps a file

	*world
	name    string
	epoch   string
	session *session.Session
	hold    int64
	lends   bool // its large chunks stay in the buffers that they were fetched in
	ctx     context.Context
	cancel  func()

	jobs    []*coroutine
	running *coroutine
	thaw    time.Duration // it is frozen until then
	dead    bool
	leaving bool

	cursors []*cursor
	reading bool

	completes map[uint64]int // calls to Complete, by fencing token
}

// coroutine is a job.
type coroutine struct {
	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	then   func()

	// While it waits: the context that ends the wait early, and which wait it is.
	ctx  context.Context
	wait int
}

func (w *world) startProcess() {
	if w.now < w.awayUntil {
		w.after(w.awayUntil-w.now, w.startProcess)
		return
	}
	w.started++
	p := &process{world: w, name: fmt.Sprint(w.group, "w", w.started), hold: pick[int64](w, 11<<20, 16<<20, 64<<20)}
	p.lends, p.completes = w.started%2 == 0, map[uint64]int{}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.epoch = w.coordinator.epoch
	runs := 0
	if w.executes {
		runs = 2
	}
	env := &job.Env{Worker: p.name, Scheduler: p, Coordinator: link{p}, Staging: staging{p}, Dest: bucket{p}, Log: slog.New(slog.DiscardHandler)}
	if w.directory {
		env.Dest = directory{bucket{p}}
	} else if w.container {
		env.Dest = container{bucket{p}}
	}
	if w.directory && w.mirror != nil {
		env.Dest = shaper{directory{bucket{p}}}
	}
	env.Start(p.ctx, w.coordinator.terms())
	p.session = session.New(env, stager.Config{
		Kafka: consumer{p}, Budget: p.hold, Linger: pick(w, 300*time.Millisecond, 2*time.Second), MaxPath: chunk.MaxPath, Guarantee: w.guarantee,
	}, tasks.Config{Kafka: consumer{p}, Executors: consumer{p}, MaxRuns: runs, Budget: 8 << 20})
	if w.site != "" {
		p.session.OfferEntry = (&keeper{consumer: consumer{p}}).offer
	}
	w.logf("%s starts", p.name)
	w.processes = append(w.processes, p)
	w.after(w.between(0, time.Second), w.kafka.rebalance)
	w.every(job.Tick, func() bool {
		if !p.frozen() {
			p.onLoop(p.syncGroup)
		}
		return !p.dead
	})
}

func (p *process) frozen() bool { return p.now < p.thaw }

func (p *process) freeze(d time.Duration) {
	p.logf("%s freezes for %s", p.name, d)
	p.seen["freezes"]++
	p.thaw = max(p.thaw, p.now+d)
	if d > sessionTimeout {
		p.after(sessionTimeout, p.kafka.rebalance)
	}
}

// crash ends the process. Its jobs run out against ports that do nothing, while
// the requests that it has already sent still arrive.
func (p *process) crash() {
	p.logf("%s ends", p.name)
	p.dead = true
	p.cancel()
	for _, j := range p.jobs {
		p.running = j
		j.resume()
	}
	p.processes = slices.DeleteFunc(p.processes, func(other *process) bool { return other == p })
	p.after(p.between(0, sessionTimeout), p.kafka.rebalance)
}

// onLoop runs f and a step of the session, as soon as the process is not frozen.
func (p *process) onLoop(f func()) {
	switch {
	case p.dead:
		return
	case p.frozen():
		p.after(p.thaw-p.now+p.latency(), func() { p.onLoop(f) })
		return
	}
	f()
	p.session.Step()
	p.checkMemory()
	for _, j := range p.jobs {
		if j.ctx != nil && j.ctx.Err() != nil {
			j.ctx = nil
			p.wake(j, j.wait, 0, func() {})
		}
	}
	switch {
	case errors.Is(p.session.Err(), wire.ErrNewEpoch):
		p.crash()
		p.startProcess()
	case p.session.Err() != nil:
		p.failf("%s stopped: %v", p.name, p.session.Err())
	case p.session.Drained():
		p.saw("drained")
		p.crash()
	default:
		p.fetchSoon()
	}
}

func (p *process) Now() time.Time { return p.time() }

func (p *process) Go(body func() func()) {
	j := &coroutine{}
	j.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
		j.yield = yield
		j.then = body()
	})
	p.jobs = append(p.jobs, j)
	p.wake(j, 0, 0, func() {})
}

// wake ends a job's wait after d, unless something else has ended it by then.
func (p *process) wake(j *coroutine, wait int, d time.Duration, first func()) {
	p.after(d, func() {
		p.onLoop(func() {
			if j.wait != wait {
				return
			}
			first()
			j.wait, j.ctx, p.running = wait+1, nil, j
			if _, waiting := j.resume(); !waiting {
				p.jobs = slices.DeleteFunc(p.jobs, func(other *coroutine) bool { return other == j })
				j.then()
			}
		})
	})
}

// answer ends a wait, after a delay, with an error or nil.
type answer func(time.Duration, error)

// await suspends the running job until start's answer is called, or ctx ends.
func (p *process) await(ctx context.Context, start func(answer)) error {
	if p.dead || ctx.Err() != nil {
		return context.Canceled
	}
	j, result := p.running, context.Canceled
	wait := j.wait
	j.ctx = ctx
	start(func(d time.Duration, err error) { p.wake(j, wait, d, func() { result = err }) })
	j.yield(struct{}{})
	return result
}

func (p *process) Sleep(ctx context.Context, d time.Duration) error {
	return p.await(ctx, func(done answer) { done(d, nil) })
}

// call makes a request, which serve handles when it arrives. The request or
// its reply may be lost, and it may arrive long after its sender has given up.
func (p *process) call(ctx context.Context, serve func(answer)) error {
	return p.await(ctx, func(done answer) {
		timeout := p.between(100*time.Millisecond, lease/2)
		switch lost := p.unlucky(); {
		case lost:
			p.seen["lost requests"]++
			done(timeout, errTimeout)
		case p.unlucky():
			p.seen["late requests"]++
			done(timeout, errTimeout)
			p.after(p.between(0, 4*lease), func() { serve(func(time.Duration, error) {}) })
		default:
			p.after(p.latency(), func() {
				serve(func(d time.Duration, err error) {
					if p.unlucky() {
						p.seen["lost replies"]++
						d, err = d+timeout, errTimeout
					}
					done(d+p.latency(), err)
				})
			})
		}
	})
}

// ask is call for a request that is handled at once.
func (p *process) ask(ctx context.Context, serve func() error) error {
	return p.call(ctx, func(done answer) { done(0, serve()) })
}
