package system

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

// minPart is the smallest part that S3 takes, and so the cheapest stripe to test with.
const minPart = 5 << 20

func random(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

// small is a file of three chunks, which takes one PUT.
func small(path string) *rig.File { return rig.NewFile(path, random(2500), 1000) }

// large is a file of two stripes, which takes a multipart upload.
func large(path string) *rig.File { return striped(path, 2) }

// striped is a file of n stripes, of which the last is short.
func striped(path string, n int) *rig.File {
	const chunks = 10
	f := rig.NewFile(path, random((n-1)*minPart+1000), minPart/chunks)
	f.Stripe = chunks
	return f
}

// stripe returns a stripe's records. Stripes take turns on the partitions.
func stripe(f *rig.File, number int) (records []*kgo.Record) {
	for i := number * int(f.Stripe); i < min((number+1)*int(f.Stripe), f.Count()); i++ {
		records = append(records, f.Records(int32(number%partitions), i)...)
	}
	return records
}

// size is one of the two ways of merging.
type size struct {
	file  func(path string) *rig.File
	write faults.Op // the request that makes the file visible
}

func forBothSizes(t *testing.T, test func(*testing.T, size)) {
	t.Parallel()
	t.Run("small", func(t *testing.T) { test(t, size{small, faults.OpPut}) })
	t.Run("large", func(t *testing.T) { test(t, size{large, faults.OpComplete}) })
}

func writeFile(t *testing.T, dir, path string, data []byte) {
	t.Helper()
	name := filepath.Join(dir, path)
	must(t, os.MkdirAll(filepath.Dir(name), 0o755))
	must(t, os.WriteFile(name, data, 0o644))
}

// reaches waits until f is its path's newest generation, and in the given state.
func (p *pipeline) reaches(f *rig.File, state api.State) api.File {
	p.t.Helper()
	file, err := p.AwaitFile(p.ctx, f.Path, func(got api.File) bool { return got.ID == f.ID && got.State == state })
	must(p.t, err)
	return file
}

// arrives waits until the files are published, and compares their bytes.
func (p *pipeline) arrives(files ...*rig.File) {
	p.t.Helper()
	for _, f := range files {
		p.reaches(f, api.Published)
		p.holds(f.Path, f.Data)
	}
}

// arrivesAt is arrives for a file whose generation a real sender chose.
func (p *pipeline) arrivesAt(path string, data []byte) api.File {
	p.t.Helper()
	file, err := p.AwaitState(p.ctx, path, api.Published)
	must(p.t, err)
	p.holds(path, data)
	return file
}

func (p *pipeline) deliver(files ...*rig.File) {
	p.t.Helper()
	for i, f := range files {
		p.produce(f.All(int32(i % partitions)))
	}
	p.arrives(files...)
}

// stage produces some of a file, and waits until the ledger has it and the offsets are committed.
func (p *pipeline) stage(records ...[]*kgo.Record) {
	p.t.Helper()
	p.produce(records...)
	p.caughtUp()
}

// fails waits until f has failed for a reason that mentions all the given words.
func (p *pipeline) fails(f *rig.File, reason ...string) {
	p.t.Helper()
	mentions(p.t, p.reaches(f, api.Failed).Reason, reason...)
}

func (p *pipeline) holds(path string, want []byte) {
	p.t.Helper()
	got, err := p.Read(p.ctx, path)
	if err != nil || !bytes.Equal(got, want) {
		p.t.Fatalf("%q: got %d bytes that are not the %d sent (error: %v)", path, len(got), len(want), err)
	}
}

func (p *pipeline) absent(files ...*rig.File) {
	p.t.Helper()
	for _, f := range files {
		if got, err := p.Read(p.ctx, f.Path); !rig.Absent(err) {
			p.t.Fatalf("%q should not be in the store: got %d bytes, error %v", f.Path, len(got), err)
		}
	}
}

// remove takes delivered files away, as their consumer would.
func (p *pipeline) remove(files ...*rig.File) {
	p.t.Helper()
	for _, f := range files {
		must(p.t, p.Store.RemoveObject(p.ctx, p.Bucket, f.Path, minio.RemoveObjectOptions{}))
	}
}

// returns waits until files that were removed are back.
func (p *pipeline) returns(files ...*rig.File) {
	p.t.Helper()
	for _, f := range files {
		p.await(f.Path+" to be restored", func() error {
			_, err := p.Read(p.ctx, f.Path)
			return err
		})
	}
	p.arrives(files...)
}
