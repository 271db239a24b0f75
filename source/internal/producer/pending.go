package producer

import (
	"context"
	"sync"
)

// pending counts the records whose outcome is not yet known. Unlike a sync.WaitGroup,
// a wait for it can be given up.
type pending struct {
	mu      sync.Mutex
	records int
	drained chan struct{} // is closed when they reach 0
}

func (p *pending) add() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.records++; p.records == 1 {
		p.drained = make(chan struct{})
	}
}

func (p *pending) done() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.records--; p.records == 0 {
		close(p.drained)
	}
}

// wait reports whether there were no records left before ctx ended.
func (p *pending) wait(ctx context.Context) bool {
	p.mu.Lock()
	records, drained := p.records, p.drained
	p.mu.Unlock()
	if records == 0 {
		return true
	}
	select {
	case <-drained:
		return true
	case <-ctx.Done():
		return false
	}
}
