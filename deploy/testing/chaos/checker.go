package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// checker knows what was written and judges what is read. The reads of one
// path must come to it in the order in which they were made.
type checker struct {
	mu    sync.Mutex
	paths map[string]*history

	reads, brokenReads int
	lastArrival        time.Time
	longestGap         time.Duration // between two arrivals on any paths
}

type history struct {
	written  uint64 // the newest version; they count from 1
	read     uint64 // 0 while the path has been absent
	arrivals int    // versions that the reader saw
}

func newChecker() *checker { return &checker{paths: map[string]*history{}} }

func (c *checker) history(path string) *history {
	if c.paths[path] == nil {
		c.paths[path] = &history{}
	}
	return c.paths[path]
}

// next numbers the version of path that is about to be written.
func (c *checker) next(path string) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.history(path).written++
	return c.history(path).written
}

func (c *checker) found(path string, data []byte) error {
	n, err := identify(path, data)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reads++
	switch h := c.history(path); {
	case err != nil:
		return err
	case n > h.written || n == 0:
		return fmt.Errorf("%s holds version %d, which was never written", path, n)
	case n < h.read:
		return fmt.Errorf("%s went back from version %d to %d", path, h.read, n)
	case n > h.read:
		h.read = n
		h.arrivals++
		if !c.lastArrival.IsZero() {
			c.longestGap = max(c.longestGap, time.Since(c.lastArrival))
		}
		c.lastArrival = time.Now()
	}
	return nil
}

func (c *checker) absent(path string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.history(path); h.read > 0 {
		return fmt.Errorf("%s has vanished after version %d", path, h.read)
	}
	return nil
}

// broken counts a read that the store failed or broke off, and so passed nothing off as a file.
func (c *checker) broken() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.brokenReads++
}

// arrived fails unless the last read of every path was of its newest version.
func (c *checker) arrived() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, path := range slices.Sorted(maps.Keys(c.paths)) {
		if h := c.paths[path]; h.read != h.written {
			err = errors.Join(err, fmt.Errorf("%s is at version %d of %d", path, h.read, h.written))
		}
	}
	return err
}

// pathsWritten counts the paths that have a version.
func (c *checker) pathsWritten() (n int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.paths {
		if h.written > 0 {
			n++
		}
	}
	return n
}

func (c *checker) totals(f family) (written uint64, arrivals int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, path := range f.paths() {
		written, arrivals = written+c.history(path).written, arrivals+c.history(path).arrivals
	}
	return written, arrivals
}

// fairChance is how many versions of a family give one a fair chance to be seen.
// Of a few large ones, a schedule may well see each superseded first.
const fairChance = 40

// flowed fails if nothing has arrived of the commonest family, or of any that
// had a fair chance, as its reads then prove nothing.
func (c *checker) flowed(expected []family) (err error) {
	for i, f := range expected {
		if written, arrivals := c.totals(f); arrivals == 0 && (i == 0 || written >= fairChance) {
			err = errors.Join(err, fmt.Errorf("no %s file arrived while the faults went on", f.name))
		}
	}
	return err
}
