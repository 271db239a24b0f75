package stager_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"testing"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker/internal/record"
	"chunkline/worker/internal/stager"
)

// baseOfZeros is a destination that has the base at every name.
type baseOfZeros struct {
	*target
	base chunk.Generation
}

func (b baseOfZeros) Stat(context.Context, string) (*storage.Object, error) {
	return &storage.Object{Generation: &b.base, Size: chunkSize}, nil
}

func (baseOfZeros) ReadRange(_ context.Context, _ string, _, size int64) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(make([]byte, size))), nil
}

// slowParts stores a part only when all other work has been done.
type slowParts struct {
	storage.Target
	meanwhile func()
}

func (s slowParts) PutPart(ctx context.Context, u storage.Upload, number int32, content storage.Content) (string, error) {
	s.meanwhile()
	return s.Target.PutPart(ctx, u, number, content)
}

// receiveRecipes publishes a base, and hands the stager a file of zeros as recipes, without stepping it.
// Each chunk has that many literal bytes.
func (f *fixture) receiveRecipes(records, chunksEach, literal int64) {
	secret := chunk.NewSecret()
	f.submit(&wire.Op{Kind: &wire.Op_Upgrade{Upgrade: &wire.Upgrade{Version: wire.Version}}})
	_, chunks := newFile(1)
	chunks[0].ID = secret.ID(false)
	f.receive(chunks...)
	m := f.merges[0]
	f.submit(&wire.Op{Kind: &wire.Op_Confirm{Confirm: &wire.Confirm{Token: m.task.Token}}})
	m.done(f.submit(&wire.Op{Kind: &wire.Op_Finish{Finish: &wire.Finish{Token: m.task.Token, Key: m.task.File.Key, Outcome: &wire.Finish_Written{Written: &wire.Written{}}}}}).Views[0])
	f.stager.Dest = baseOfZeros{&f.target, chunks[0].Generation}

	zeros := make([]byte, chunkSize)
	formula := chunk.AppendFormula(nil, zeros, sha256.Sum256(zeros), []chunk.Copy{{At: literal, Size: chunkSize - literal}})
	file := chunk.File{Generation: chunk.Generation{Path: "zeros", Created: start.Add(1), ID: "delta"}, ChunkSize: chunkSize, Size: chunk.UnknownSize, Stripe: stripeChunks}
	var batch stager.Batch
	for i := range records {
		recipe := &chunk.Record{File: file, Index: i * chunksEach, Count: chunksEach, Base: &chunks[0].Generation, BaseSecret: secret, Value: bytes.Repeat(formula, int(chunksEach))}
		batch.Records = append(batch.Records, record.Record{Offset: f.nextOffset, LeaderEpoch: record.NoEpoch, Chunk: recipe})
		f.nextOffset++
	}
	batch.Bounds = stager.Bounds{Partition: partition, End: f.nextOffset}
	f.stager.Receive(batch)
}

func TestRecipesThatFillTheMemoryAreStillResolved(t *testing.T) {
	f := newFixture(t)
	f.stager.Budget = 4 * chunkSize
	f.receiveRecipes(stripeChunks, 1, chunkSize-100)
	if f.stager.Memory() < f.stager.Budget {
		t.Fatal("the recipes do not fill the memory")
	}
	f.pass(2 * linger)
	f.wantCommitted(f.nextOffset)
}

func TestAHugeRecipeLeavesRoomForOtherFiles(t *testing.T) {
	f := newFixture(t)
	f.stager.Budget = 28 * chunkSize
	f.receiveRecipes(8, stripeChunks, 0)
	runAll := func() {
		for f.stager.Step(); f.clock.runNext(); f.stager.Step() {
			if !f.stager.HasCapacity() {
				t.Fatalf("the stager holds %d bytes, and takes no more records", f.stager.Memory())
			}
		}
	}
	f.stager.Dest = slowParts{f.stager.Dest, runAll}
	runAll()
	if staged := f.stager.Stats().Staged; staged.Parts+staged.Segments != 8*stripeSize {
		t.Errorf("got %+v", staged)
	}
}
