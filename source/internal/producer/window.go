package producer

import (
	"context"
	"sync"
)

// Class is a share of the window. What one class has in flight never blocks the other completely.
type Class int

// The classes.
const (
	Small Class = iota // files of about a chunk or less, and cancellations
	Bulk
)

// window admits records while both the memory budget and the link have room for them. Admitted records go in order
// and cannot be recalled, so on a slow link it admits few. Otherwise small files would wait behind them, and
// requests to several brokers would share the link until a connection reset lost them all half-sent.
type window struct {
	budget int64 // bytes of memory
	link   *link

	mu      sync.Mutex
	classes [2]share
}

type share struct {
	turn  chan struct{} // held by the first in line, which alone waits for room
	freed chan struct{}

	memory, wire int64
	waiting      bool
}

func newWindow(budget int64, l *link) *window {
	w := &window{budget: budget, link: l}
	for i := range w.classes {
		w.classes[i] = share{turn: make(chan struct{}, 1), freed: make(chan struct{}, 1)}
	}
	return w
}

func (w *window) acquire(ctx context.Context, class Class, size int64) error {
	own := &w.classes[class]
	select {
	case own.turn <- struct{}{}:
		defer func() { <-own.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for ctx.Err() == nil {
		if w.tryAcquire(class, size) {
			return nil
		}
		select {
		case <-own.freed:
		case <-ctx.Done():
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	own.waiting = false
	w.wake()
	return context.Cause(ctx)
}

func (w *window) tryAcquire(class Class, size int64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	own, other := &w.classes[class], &w.classes[1-class]
	memory, wire := own.memory+size+recordCost, own.wire+size+typicalOverhead
	allowed := w.budget - other.memory
	if own.memory > 0 && (other.waiting || other.memory > 0) {
		allowed = min(allowed, w.budget/2)
	}
	if own.waiting = memory > allowed || own.wire > 0 && wire > w.link.capacity(); own.waiting {
		return false
	}
	own.memory, own.wire = memory, wire
	return true
}

func (w *window) release(class Class, size int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.classes[class].memory -= size + recordCost
	w.classes[class].wire -= size + typicalOverhead
	w.wake()
}

func (w *window) wake() {
	for i := range w.classes {
		select {
		case w.classes[i].freed <- struct{}{}:
		default:
		}
	}
}

// recordCost stands for what a record holds beside its value: headers, the
// client's bookkeeping and a checkpoint.
const recordCost = 4 << 10

// Buffer is room for one record's value, counted against the window.
type Buffer struct {
	Bytes []byte

	pool  *pool
	class Class
	cost  int64
	slab  *[]byte // nil if Bytes is too small to be worth a slab
}

// Release gives back a buffer that will not be produced.
func (b Buffer) Release() {
	if b.slab != nil {
		b.pool.slabs.Put(b.slab)
	}
	b.pool.window.release(b.class, b.cost)
}

// pool reuses the buffers of full chunks, so that a large file makes no garbage.
type pool struct {
	window   *window
	slabSize int64
	slabs    sync.Pool

	spare    int64 // capacity beyond each buffer's size, so that it can be encrypted in place
	overhead int64 // what the envelope adds to a record, spare included
}

func (p *pool) get(ctx context.Context, class Class, size int64) (Buffer, error) {
	capacity := size
	if size > p.slabSize/2 {
		capacity = max(size, p.slabSize)
	}
	cost := capacity + p.overhead
	if err := p.window.acquire(ctx, class, cost); err != nil {
		return Buffer{}, err
	}
	if capacity != p.slabSize {
		return Buffer{Bytes: make([]byte, size, size+p.spare), pool: p, class: class, cost: cost}, nil
	}
	slab, ok := p.slabs.Get().(*[]byte)
	if !ok {
		slab = new(make([]byte, capacity+p.spare))
	}
	return Buffer{Bytes: (*slab)[:size], pool: p, class: class, cost: cost, slab: slab}, nil
}
