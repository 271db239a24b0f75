package transfer

import (
	"context"
	"sync"
)

// Precedence keeps other files from being read while any that has model.File.First waits or is being read. It outlasts
// sessions, so that a file can be announced before one takes it. A nil Precedence holds nothing back.
type Precedence struct {
	mu      sync.Mutex
	files   int
	cleared chan struct{} // is closed when files returns to 0
}

// Announce must be called once for each file with First, before that is given to Send.
func (p *Precedence) Announce() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.files++; p.files == 1 {
		p.cleared = make(chan struct{})
	}
}

// passed takes back the announcements of files whose chunks the producer has, or never will.
func (p *Precedence) passed(files int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.files -= files; p.files == 0 {
		close(p.cleared)
	}
}

// await returns when no announced file is left, or ctx ends.
func (p *Precedence) await(ctx context.Context) {
	if p == nil {
		return
	}
	p.mu.Lock()
	cleared := p.cleared
	p.mu.Unlock()
	if cleared != nil {
		select {
		case <-cleared:
		case <-ctx.Done():
		}
	}
}
