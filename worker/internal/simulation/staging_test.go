package simulation

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/minio/crc64nvme"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// store keeps a segment as references to the chunks' own bytes, and of parts and
// objects only the size and CRC of what it was really sent. So files can have
// stripes of full size and still cost next to nothing.
type store struct {
	*world
	segments  map[string]rope
	uploads   []*upload
	drafts    []storage.DraftName
	kept      map[string]*file      // by name
	blocks    map[string]blockSpace // by name, in a container
	created   int
	downUntil time.Duration

	// Ways in which real stores differ.
	matchesMissing bool // If-Match holds for a missing key
	encrypts       bool // a part that is uploaded again gets a new ETag
}

func newStore(w *world) *store {
	return &store{world: w, segments: map[string]rope{}, kept: map[string]*file{}, blocks: map[string]blockSpace{}, matchesMissing: w.chance(0.5), encrypts: w.chance(0.3)}
}

func failure(kind storage.Kind, why string) error {
	return &storage.Error{Op: "store", Kind: kind, Err: errors.New(why)}
}

func (p *process) callStore(ctx context.Context, serve func(answer)) error {
	return p.call(ctx, func(done answer) {
		if p.now < p.store.downUntil || p.unlucky() {
			done(0, failure(storage.Unavailable, "slow down"))
			return
		}
		serve(done)
	})
}

func (p *process) askStore(ctx context.Context, serve func() error) error {
	return p.callStore(ctx, func(done answer) { done(0, serve()) })
}

// rope is bytes in pieces. Writing to it keeps a reference.
type rope [][]byte

func (r *rope) Write(p []byte) (int, error) {
	*r = append(*r, p)
	return len(p), nil
}

func (r rope) slice(offset, size int64) (part rope) {
	for _, piece := range r {
		from := min(offset, int64(len(piece)))
		taken := piece[from:min(from+size, int64(len(piece)))]
		part, offset, size = append(part, taken), offset-from, size-int64(len(taken))
	}
	return part
}

// summer adds up what is written to it.
type summer struct{ chunk.Sum }

func (s *summer) Write(p []byte) (int, error) {
	if crc, known := blockCRC(p); known {
		s.Add(crc, int64(len(p)))
	} else {
		s.CRC, s.Size = crc64nvme.Update(s.CRC, p), s.Size+int64(len(p))
	}
	return len(p), nil
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// receive reads a request's body. As with HTTP, it stops at the declared size,
// and a body that ends early is no request.
func receive(body io.Reader, size int64) (chunk.Sum, error) {
	if content, ok := body.(storage.Content); ok {
		body = content.Reader
	}
	if _, direct := body.(io.WriterTo); !direct {
		body = io.LimitReader(body, size)
	}
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	var s summer
	if _, err := io.CopyBuffer(&s, body, buffer[:]); s.Size != size {
		return s.Sum, errors.Join(err, io.ErrUnexpectedEOF)
	}
	return s.Sum, nil
}

// staging is a process's Staging.
type staging struct{ *process }

func (staging) Admit(storage.File, int64) error { return nil }
func (staging) Allocated(string) (int64, bool)  { return 0, false }

func (s staging) Put(ctx context.Context, name string, content storage.Content) error {
	var body rope
	if _, err := content.Reader.(io.WriterTo).WriteTo(&body); err != nil {
		return err
	}
	return s.askStore(ctx, func() error {
		if s.stagesInDirectory && s.unlucky() {
			s.saw("staging disk full")
			return errDiskFull
		}
		s.logf("%s writes segment %s", s.name, name)
		s.store.segments[name] = body
		return nil
	})
}

func (s staging) Read(ctx context.Context, name string, offset, size int64) (io.ReadCloser, error) {
	var part rope
	err := s.askStore(ctx, func() error {
		segment, ok := s.store.segments[name]
		if !ok {
			return failure(storage.Missing, "no such segment")
		}
		part = segment.slice(offset, size)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return io.NopCloser((*net.Buffers)(&part)), nil
}

func (s staging) Remove(ctx context.Context, names []string) error {
	return s.askStore(ctx, func() error {
		s.logf("%s removes %v", s.name, names)
		for _, name := range names {
			delete(s.store.segments, name)
		}
		return nil
	})
}

func (s staging) List(ctx context.Context, after string, limit int) ([]string, error) {
	var names []string
	err := s.askStore(ctx, func() error {
		names = slices.DeleteFunc(s.store.segmentNames(), func(name string) bool { return name <= after })
		return nil
	})
	if err != nil {
		return nil, err
	}
	return names[:min(len(names), limit)], nil
}

func (s staging) Probe(ctx context.Context) error {
	if s.stagesInDirectory && s.stormy && s.chance(0.02) {
		return cmp.Or(s.Sleep(ctx, lease), storage.ErrHung)
	}
	return s.askStore(ctx, func() error { return nil })
}

func (s *store) segmentNames() []string { return slices.Sorted(maps.Keys(s.segments)) }

// damageSegment deletes a segment, cuts it short, or changes a byte.
func (s *store) damageSegment() {
	if len(s.segments) == 0 {
		return
	}
	name := pick(s.world, s.segmentNames()...)
	segment := s.segments[name]
	s.logf("segment %s is damaged", name)
	switch s.rng.IntN(3) {
	case 0:
		delete(s.segments, name)
	case 1:
		s.segments[name] = segment.slice(0, 2)
	default:
		s.segments[name] = slices.Concat(segment.slice(0, 1), rope{{'!'}}, segment.slice(2, 1<<40))
	}
}
