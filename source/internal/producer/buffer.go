package producer

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// recordCost stands for what a record holds beside its value: headers, the
// client's bookkeeping and a checkpoint.
const recordCost = 4 << 10

// Buffer is room for one record's value, counted against the memory budget.
type Buffer struct {
	Bytes []byte

	pool *pool
	slab *[]byte // nil if Bytes is too small to be worth a slab
}

// Release gives back a buffer that will not be produced.
func (b Buffer) Release() {
	if b.slab != nil {
		b.pool.slabs.Put(b.slab)
	}
	b.pool.budget.Release(int64(cap(b.Bytes)) + recordCost)
}

// pool reuses the buffers of full chunks, so that a large file makes no garbage.
type pool struct {
	budget   *semaphore.Weighted
	slabSize int64
	slabs    sync.Pool
}

func (p *pool) get(ctx context.Context, size int64) (Buffer, error) {
	capacity := size
	if size > p.slabSize/2 {
		capacity = max(size, p.slabSize)
	}
	if p.budget.Acquire(ctx, capacity+recordCost) != nil {
		return Buffer{}, context.Cause(ctx)
	}
	if capacity != p.slabSize {
		return Buffer{Bytes: make([]byte, size), pool: p}, nil
	}
	slab, ok := p.slabs.Get().(*[]byte)
	if !ok {
		slab = new(make([]byte, capacity))
	}
	return Buffer{Bytes: (*slab)[:size], pool: p, slab: slab}, nil
}
