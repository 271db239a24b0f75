package remote

import (
	"sync"
	"time"
)

const (
	// dateLag is how far a Date header may be behind: it is rounded down to a
	// second, and some servers write it anew only once a second.
	dateLag = 2 * time.Second
	// A sample is not replaced by a lower one for sampleHold, and is used for sampleMaxAge.
	sampleHold   = 10 * time.Second
	sampleMaxAge = time.Minute
)

// Clock keeps a lower bound on the store's clock, from the Date headers of its responses.
type Clock struct {
	mu           sync.Mutex
	store, local time.Time // the store's clock showed at least store when this machine's showed local
}

// Observe takes a sample from a response. One that was merely slow does not set the clock back:
// signatures would then run out early, just when the store needs longest.
func (c *Clock) Observe(date, asked, answered time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	age := answered.Sub(c.local)
	known, latest := c.store.Add(age), date.Add(dateLag+answered.Sub(asked))
	if age > sampleHold || date.After(known) || known.After(latest) {
		c.store, c.local = date, answered
	}
}

// At returns a time that the store's clock has reached by now.
func (c *Clock) At(now time.Time) (_ time.Time, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	age := now.Sub(c.local)
	return c.store.Add(age), age <= sampleMaxAge
}

// Skew is how far the store's clock was ahead of this machine's by its
// latest answers, to about a second. It is false if no answer had a date.
func (c *Clock) Skew() (time.Duration, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.store.Sub(c.local), !c.local.IsZero()
}
