package dir

import (
	"runtime"
	"sync"
)

// rounds lets concurrent callers share work that must begin after each of them has asked for it, as a sync must.
// Those who ask during one round make up the next, so a lone caller waits for nobody.
type rounds[Request any] struct {
	turn sync.Mutex // is held for the length of a round

	mu   sync.Mutex
	next *round[Request]
}

type round[Request any] struct {
	requests []Request
	done     chan struct{}
}

// share returns once work has served the request. The first caller of a round runs it for all.
func (g *rounds[Request]) share(request Request, work func([]Request)) {
	g.mu.Lock()
	r, first := g.next, g.next == nil
	if first {
		r = &round[Request]{done: make(chan struct{})}
		g.next = r
	}
	r.requests = append(r.requests, request)
	g.mu.Unlock()
	if !first {
		<-r.done
		return
	}
	defer close(r.done)
	g.turn.Lock()
	defer g.turn.Unlock()
	runtime.Gosched() // those who were woken together with this caller get to ask too
	g.mu.Lock()
	g.next = nil
	g.mu.Unlock()
	work(r.requests)
}
