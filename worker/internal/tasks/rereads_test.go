package tasks_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker/internal/record"
	"chunkline/worker/internal/tasks"
)

// rereadCounter is a Kafka that has one record.
type rereadCounter struct {
	tasks.Kafka
	record  record.Record
	rereads int
}

func (k *rereadCounter) Reread(_ context.Context, _ *wire.Origin, each func(record.Record) bool) error {
	k.rereads++
	each(k.record)
	return nil
}

// losingStaging accepts segments and keeps none.
type losingStaging struct{ storage.Staging }

func (losingStaging) Put(context.Context, string, storage.Content) error { return nil }

func TestChunksThatKeepBeingLostAreRereadEverMoreRarely(t *testing.T) {
	f := newFixture(t)
	kafka := &rereadCounter{record: record.Record{Chunk: &chunk.Record{File: chunk.File{Generation: generation, ChunkSize: 1, Size: 2}, Value: []byte("x")}}}
	f.runner.Kafka, f.runner.Staging = kafka, losingStaging{}
	task := &wire.Task{
		Kind: wire.Task_KIND_RESTORE, Token: token, Lease: int64(time.Minute), Path: generation.Path, File: kafka.record.File(),
		Restore: &wire.Restore{Wanted: []int64{0, 1}, Origins: []*wire.Origin{{}}},
	}
	for range 60 {
		f.run(task)
		f.clock.now = f.clock.now.Add(10 * time.Second)
	}
	if kafka.rereads != 6 { // three at once, and then after 1, 2 and 4 minutes
		t.Errorf("Kafka was read %d times in ten minutes", kafka.rereads)
	}
	if _, _, problem, _ := f.runner.Problems(); !strings.Contains(string(problem), `"file": its staged data keeps being lost`) {
		t.Errorf("the problem is %q", problem)
	}
}

func TestUploadThatAConsumerTakesAtOnceIsNotReread(t *testing.T) {
	f := newFixture(t)
	f.runner.Dest = atomicTarget{target{f: f}}
	f.run(f.uploadTask())
	f.wantPublished()
}

func (losingStaging) Admit(storage.File, int64) error { return nil }
