package simulation

import (
	"container/heap"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"
)

var origin = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type tally map[string]int

// clock is what all parts of a run share: virtual time, chance, the trace and the first failure.
type clock struct {
	seed   uint64
	rng    *rand.Rand
	now    time.Duration
	agenda agenda
	serial int
	trace  io.Writer
	err    error
	seen   tally
	stormy bool // faults are being injected
}

func newClock(seed uint64, trace io.Writer) *clock {
	return &clock{seed: seed, rng: rand.New(rand.NewPCG(seed, 0)), trace: trace, seen: tally{}, stormy: true}
}

func (c *clock) runFor(d time.Duration) {
	for end := c.now + d; c.err == nil && c.agenda[0].at <= end; {
		next := heap.Pop(&c.agenda).(step)
		c.now = next.at
		next.do()
		c.seen["steps"]++
	}
}

// guard returns the first failure of a run, which may be a panic.
func (c *clock) guard(run func()) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	run()
	return c.err
}

// awaitRest runs until unrest has nothing left to name.
func (c *clock) awaitRest(unrest func() string) {
	left := "has not run"
	for limit := c.now + calmLimit; c.err == nil && left != ""; {
		c.runFor(lease)
		if left = unrest(); left != "" && c.now > limit {
			c.failf("no progress: long after the last fault, %s", left)
		}
	}
}

type step struct {
	at     time.Duration
	serial int
	do     func()
}

type agenda []step

func (e agenda) Len() int      { return len(e) }
func (e agenda) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e agenda) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].serial < e[j].serial
}
func (e *agenda) Push(x any) { *e = append(*e, x.(step)) }
func (e *agenda) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func (c *clock) after(d time.Duration, do func()) {
	c.serial++
	heap.Push(&c.agenda, step{c.now + d, c.serial, do})
}

// every repeats do for as long as it returns true. Once all is calm it slows
// down, as little is then left but waiting for timers.
func (c *clock) every(d time.Duration, do func() bool) {
	interval := d
	if !c.stormy {
		interval = max(d, lease/4)
	}
	c.after(interval, func() {
		if do() {
			c.every(d, do)
		}
	})
}

func (c *clock) time() time.Time { return origin.Add(c.now) }

func (c *clock) chance(p float64) bool { return c.rng.Float64() < p }

func (c *clock) between(least, most time.Duration) time.Duration {
	return least + time.Duration(c.rng.Int64N(int64(most-least)+1))
}

func (c *clock) latency() time.Duration {
	if c.stormy && c.chance(0.05) {
		return c.between(0, time.Second)
	}
	return c.between(time.Millisecond, 20*time.Millisecond)
}

func (c *clock) logf(format string, args ...any) {
	if c.trace != nil {
		fmt.Fprintf(c.trace, "%9.3f %s\n", c.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (c *clock) saw(what string) {
	c.seen[what]++
	c.logf("* %s", what)
}

func (c *clock) failf(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf("at %s: %s", c.now, fmt.Sprintf(format, args...))
		c.logf("FAILED: %v", c.err)
	}
}
