package producer

import (
	"context"
	"sync"
)

// recordCost stands for what a record holds beside its value: headers, the
// client's bookkeeping and a checkpoint.
const recordCost = 4 << 10

// Buffer is room for one record's value, counted against the window.
type Buffer struct {
	Bytes []byte

	pool  *pool
	class Class
	slab  *[]byte // nil if Bytes is too small to be worth a slab
}

// Release gives back a buffer that will not be produced.
func (b Buffer) Release() {
	if b.slab != nil {
		b.pool.slabs.Put(b.slab)
	}
	b.pool.window.release(b.class, int64(cap(b.Bytes)))
}

// pool reuses the buffers of full chunks, so that a large file makes no garbage.
type pool struct {
	window   *window
	slabSize int64
	slabs    sync.Pool
}

func (p *pool) get(ctx context.Context, class Class, size int64) (Buffer, error) {
	capacity := size
	if size > p.slabSize/2 {
		capacity = max(size, p.slabSize)
	}
	if err := p.window.acquire(ctx, class, capacity); err != nil {
		return Buffer{}, err
	}
	if capacity != p.slabSize {
		return Buffer{Bytes: make([]byte, size), pool: p, class: class}, nil
	}
	slab, ok := p.slabs.Get().(*[]byte)
	if !ok {
		slab = new(make([]byte, capacity))
	}
	return Buffer{Bytes: (*slab)[:size], pool: p, class: class, slab: slab}, nil
}
