package faults

import (
	"context"
	"slices"
	"sync"
)

// Exchange is one request and what has come of it so far.
type Exchange struct {
	Request
	Fault         Fault
	Reached       bool  // the request's headers were sent to the store
	Status        int   // the store's, whatever the client was told; 0 if it gave none
	RequestBytes  int64 // of the body, passed on to the store
	ResponseBytes int64 // of the store's body, passed on or dropped
	// Done says that the proxy has finished. It can lag a moment behind the client's view,
	// which the other fields never do.
	Done bool
}

// exchangeLog holds exchanges in the order of their arrival.
type exchangeLog struct {
	mu        sync.Mutex // also guards the exchanges' fields
	exchanges []*Exchange
	changed   chan struct{} // closed at the next change; nil while nobody waits
}

func (l *exchangeLog) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// snapshot copies the log, and gives a channel that is closed when the copy is out of date.
func (l *exchangeLog) snapshot() ([]Exchange, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	exchanges := make([]Exchange, len(l.exchanges))
	for i, exchange := range l.exchanges {
		exchanges[i] = *exchange
	}
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return exchanges, l.changed
}

// Log lists the exchanges in the order of their arrival, those under way included.
func (p *S3Proxy) Log() []Exchange {
	exchanges, _ := p.log.snapshot()
	return exchanges
}

// Count is the number of logged requests for op, whether or not they reached the store.
func (p *S3Proxy) Count(op Op) int {
	return len(slices.DeleteFunc(p.Log(), func(e Exchange) bool { return e.Op != op }))
}

// ResetLog forgets all exchanges so far. Without it the log grows for as long as the proxy runs.
func (p *S3Proxy) ResetLog() { p.log.change(func() { p.log.exchanges = nil }) }

// Await returns the first exchange that matches, and waits for one if there is none yet.
func (p *S3Proxy) Await(ctx context.Context, match func(Exchange) bool) (Exchange, error) {
	for {
		exchanges, changed := p.log.snapshot()
		if i := slices.IndexFunc(exchanges, match); i >= 0 {
			return exchanges[i], nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Exchange{}, context.Cause(ctx)
		}
	}
}
