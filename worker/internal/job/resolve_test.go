package job_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker/internal/job"
)

// oneFile is a destination with a single file.
type oneFile struct {
	storage.Target // nothing is written

	name    string
	object  storage.Object
	content []byte
	reads   atomic.Int64
	onRead  func(io.Reader) io.Reader
}

func (f *oneFile) Stat(_ context.Context, name string) (*storage.Object, error) {
	if name != f.name {
		return nil, nil
	}
	return new(f.object), nil
}

func (f *oneFile) ReadRange(_ context.Context, _ string, offset, size int64) (io.ReadCloser, error) {
	f.reads.Add(1)
	var r io.Reader = io.NewSectionReader(bytes.NewReader(f.content), offset, size)
	if f.onRead != nil {
		r = f.onRead(r)
	}
	return io.NopCloser(iotest.DataErrReader(r)), nil
}

var (
	secret = chunk.Secret("0123456789abcdef")
	base   = chunk.Generation{Path: "base", ID: secret.ID(false)}
)

func newBase(size int) *oneFile {
	f := &oneFile{name: base.Path, object: storage.Object{Generation: &base, Size: int64(size)}, content: make([]byte, size)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(f.content) // it cannot fail
	return f
}

// recipe returns a recipe whose chunks have the given copies, and zeros between them, and those chunks.
func (f *oneFile) recipe(chunkSize int64, chunks ...[]chunk.Copy) (r *chunk.Record, values [][]byte) {
	r = &chunk.Record{File: chunk.File{ChunkSize: chunkSize, Size: chunk.UnknownSize}, Base: &base, BaseSecret: secret, Count: int64(len(chunks))}
	for _, copies := range chunks {
		value := make([]byte, chunkSize)
		for _, c := range copies {
			copy(value[c.At:c.At+c.Size], f.content[c.From:])
		}
		r.Value, values = chunk.AppendFormula(r.Value, value, sha256.Sum256(value), copies), append(values, value)
	}
	return r, values
}

func TestAReferenceIsResolvedOnlyFromItsBase(t *testing.T) {
	for id, want := range map[string]error{base.ID: nil, "another": job.ErrBaseDiffers} {
		f := newBase(16)
		f.object.Generation = &chunk.Generation{ID: id}
		sum := sha256.Sum256(f.content)
		reference := &chunk.Record{File: chunk.File{Generation: chunk.Generation{ID: "delta"}, ChunkSize: 16, Size: 16}, Base: &base, Value: sum[:]}
		if chunks, err := (&job.Env{Dest: f}).Resolve(t.Context(), reference, 0, 1); !errors.Is(err, want) || (len(chunks) == 1) != (want == nil) {
			t.Errorf("with %q at the path: %d chunks, and the error %v", id, len(chunks), err)
		}
	}
}

func TestARecipeIsResolvedOnlyFromItsBase(t *testing.T) {
	broken := errors.New("the connection broke")
	for name, c := range map[string]struct {
		change func(*oneFile, *chunk.Record)
		want   error
	}{
		"at its path":        {func(*oneFile, *chunk.Record) {}, nil},
		"at its kept name":   {func(f *oneFile, _ *chunk.Record) { f.name = storage.KeptName(base.Path, &f.object, storage.Beside) }, nil},
		"gone":               {func(f *oneFile, _ *chunk.Record) { f.name = "elsewhere" }, job.ErrBaseDiffers},
		"edited":             {func(f *oneFile, _ *chunk.Record) { f.object.Altered = true }, job.ErrBaseDiffers},
		"a foreign file":     {func(f *oneFile, _ *chunk.Record) { f.object.Generation = nil }, job.ErrBaseDiffers},
		"damaged":            {func(f *oneFile, _ *chunk.Record) { f.content[9]++ }, job.ErrBaseDiffers},
		"shorter":            {func(f *oneFile, _ *chunk.Record) { f.content = f.content[:10] }, job.ErrBaseDiffers},
		"without the secret": {func(_ *oneFile, r *chunk.Record) { r.BaseSecret = chunk.NewSecret() }, job.ErrBaseDiffers},
		"replaced while it is read": {func(f *oneFile, _ *chunk.Record) {
			f.onRead = func(r io.Reader) io.Reader { f.object.Generation = &chunk.Generation{ID: "another"}; return r }
		}, job.ErrBaseDiffers},
		"out of reach": {func(f *oneFile, _ *chunk.Record) {
			f.onRead = func(io.Reader) io.Reader { return iotest.ErrReader(broken) }
		}, broken},
	} {
		f := newBase(16)
		r, _ := f.recipe(16, []chunk.Copy{{At: 2, From: 8, Size: 8}})
		c.change(f, r)
		if chunks, err := (&job.Env{Dest: f}).Resolve(t.Context(), r, 0, 1); !errors.Is(err, c.want) || (len(chunks) == 1) != (c.want == nil) {
			t.Errorf("%s: %d chunks, and the error %v", name, len(chunks), err)
		}
	}
}

func TestCopiesInAnyOrderShareReads(t *testing.T) {
	const chunkSize, chunks, regions = 4096, 100, 5
	f, rng := newBase(regions<<20), rand.New(rand.NewPCG(1, 2))
	copies := make([][]chunk.Copy, chunks)
	for i := range copies {
		for at := int64(0); at < chunkSize; at += 256 { // they overlap and contain each other in the base
			copies[i] = append(copies[i], chunk.Copy{At: at, From: rng.Int64N(regions)<<20 + rng.Int64N(8192), Size: 1 + rng.Int64N(256)})
		}
	}
	r, want := f.recipe(chunkSize, copies...)
	for _, overlap := range []int{0, 4} {
		f.reads.Store(0)
		pieces := int64(0)
		for next := int64(0); next < chunks; pieces++ {
			got, err := (&job.Env{Dest: f, Overlap: overlap}).Resolve(t.Context(), r, next, chunks-next)
			if err != nil || len(got) == 0 {
				t.Fatalf("from chunk %d: %d chunks, and the error %v", next, len(got), err)
			}
			for _, c := range got {
				if c.Index != next || !bytes.Equal(c.Value, want[next]) {
					t.Fatalf("chunk %d is wrong", next)
				}
				next++
			}
		}
		if pieces != 2 || f.reads.Load() != pieces*regions {
			t.Errorf("1,600 copies from %d regions took %d reads in %d pieces", regions, f.reads.Load(), pieces)
		}
	}
}

func TestOnlyARecipeThatJumpsAboutIsScattered(t *testing.T) {
	const chunks = 2000
	f := newBase(1 << 20)
	inOrder, jumping := make([][]chunk.Copy, chunks), make([][]chunk.Copy, chunks)
	for i := range int64(chunks) {
		inOrder[i], jumping[i] = []chunk.Copy{{From: 20 * i, Size: 16}}, []chunk.Copy{{From: i % 2 << 19, Size: 16}}
	}
	for want, copies := range map[bool][][]chunk.Copy{false: inOrder, true: jumping} {
		if r, _ := f.recipe(16, copies...); job.Scattered(r) != want {
			t.Errorf("want scattered to be %t", want)
		}
	}
}
