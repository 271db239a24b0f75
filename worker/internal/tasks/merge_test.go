package tasks_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker/internal/record"
)

const (
	firstChunk, lastChunk = "two short ", "chunks"
	wholeFile             = firstChunk + lastChunk
	token                 = 7
)

var generation = chunk.Generation{Path: "file", Created: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), ID: "id"}

// draftTask returns the merge of a file whose two chunks lie in the segments "a" and "b".
func (f *fixture) draftTask() *wire.Task {
	stage := func(segment, data string) *wire.Piece {
		const before = "another file's chunk"
		f.segments[segment] = []byte(before + data)
		return &wire.Piece{Segment: segment, Offset: int64(len(before)), Size: int64(len(data)), Crc: chunk.Checksum([]byte(data))}
	}
	size, crc := int64(len(wholeFile)), chunk.Checksum([]byte(wholeFile))
	return &wire.Task{
		Kind: wire.Task_KIND_MERGE, Token: token, Lease: int64(time.Minute), Path: generation.Path,
		File: &wire.File{Key: wire.NewKey(generation), ChunkSize: int64(len(firstChunk)), Size: &size, End: &wire.End{Chunks: 2, Crc: crc}},
		Merge: &wire.Merge{Parts: []*wire.PartPlan{
			{Number: 1, Size: size, Crc: crc, Pieces: []*wire.Piece{stage("a", firstChunk), stage("b", lastChunk)}},
		}},
	}
}

// uploadTask returns the same merge as a multipart upload.
func (f *fixture) uploadTask() *wire.Task {
	task := f.draftTask()
	f.takesParts, task.Merge.Multipart, task.Merge.Upload = true, true, "upload"
	return task
}

func TestDraftFollowsTheFencingOrder(t *testing.T) {
	f := newFixture(t)
	f.drafts = []storage.DraftName{{Lease: storage.Lease{Epoch: epoch, Token: token - 1}}}
	f.run(f.draftTask())
	f.wantSteps("revoke begin confirm write publish close finish")
	f.wantPublished()
}

// Parts are invisible, so only Complete needs the confirmation.
func TestUploadFollowsTheFencingOrder(t *testing.T) {
	f := newFixture(t)
	task := f.uploadTask()
	task.Abort = []string{"an earlier upload"}
	f.run(task)
	f.wantSteps("abort write confirm complete finish")
	f.wantPublished()
}

func TestMergeFromMemoryReturnsTheLedgersView(t *testing.T) {
	f := newFixture(t)
	task, file := f.draftTask(), &record.Bundle{}
	task.Merge.Parts = nil
	for i, data := range []string{firstChunk, lastChunk} {
		c := &chunk.Record{Index: int64(i), Value: []byte(data), CRC: chunk.Checksum([]byte(data))}
		file.Add([]record.Located{{Record: record.Record{Chunk: c}}})
	}
	var view *wire.View
	f.runner.Merge(task, file, func(v *wire.View) { view = v })
	f.settle()
	f.wantSteps("begin confirm write publish close finish")
	f.wantPublished()
	if !view.GetSettled() {
		t.Errorf("done was given %v, want the view that answered Finish", view)
	}
}

func TestNothingIsWrittenWithoutConfirmation(t *testing.T) {
	for name, c := range map[string]struct {
		task  func(*fixture) *wire.Task
		steps string
	}{
		"draft":  {(*fixture).draftTask, "begin confirm close finish"},
		"upload": {(*fixture).uploadTask, "write confirm finish"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.leaseLost = true
			f.run(c.task(f))
			f.wantSteps(c.steps)
			if f.finish.GetOutcome() != nil {
				t.Errorf("Finish is %v, want the lease handed back with no outcome", f.finish)
			}
		})
	}
}

// Finish would let the ledger lease the path again while the write may still land.
func TestUnknownOutcomeSendsNoFinish(t *testing.T) {
	for name, c := range map[string]struct {
		task  func(*fixture) *wire.Task
		steps string
	}{
		"draft":  {(*fixture).draftTask, "begin confirm write publish close"},
		"upload": {(*fixture).uploadTask, "write confirm complete confirm complete confirm complete"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.commitErr = &storage.Error{Op: "write", Kind: storage.Unknown, Err: errors.New("no reply")}
			f.run(c.task(f))
			f.wantSteps(c.steps)
			if _, _, problem, _ := f.runner.Problems(); !strings.Contains(string(problem), `"file": the outcome of a write is unknown`) {
				t.Errorf("the worker's problem is %q, and the ledger will hear of none", problem)
			}
			f.commitErr = nil
			f.run(c.task(f))
			if _, _, problem, _ := f.runner.Problems(); problem != "" {
				t.Errorf("the problem %q has outlasted the publication", problem)
			}
		})
	}
}

func TestRefusedWriteIsReported(t *testing.T) {
	f := newFixture(t)
	f.commitErr = &storage.Error{Op: "write", Kind: storage.Refused, Err: errors.New("bad name")}
	f.run(f.draftTask())
	if got := f.finish.GetTaskError(); !got.GetRefused() || got.GetReason() != "write: bad name" {
		t.Errorf("Finish is %v, want the refusal", f.finish)
	}
}

func TestDamagedSegmentIsReportedAsDamage(t *testing.T) {
	damages := map[string]func(segment []byte) []byte{
		"changed":   func(s []byte) []byte { return append(s[:len(s)-1], '!') },
		"cut short": func(s []byte) []byte { return s[:len(s)-1] },
		"missing":   func([]byte) []byte { return nil },
	}
	for kind, newTask := range map[string]func(*fixture) *wire.Task{"draft": (*fixture).draftTask, "upload": (*fixture).uploadTask} {
		for name, damage := range damages {
			t.Run(kind+"/"+name, func(t *testing.T) {
				f := newFixture(t)
				task := newTask(f)
				f.segments["b"] = damage(f.segments["b"])
				f.run(task)
				if !slices.Equal(f.finish.GetDamage().GetSegments(), []string{"b"}) {
					t.Errorf("Finish is %v, want damage to segment b", f.finish)
				}
				if f.published != nil {
					t.Errorf("%q was published", f.written)
				}
			})
		}
	}
}

func (f *fixture) wantSteps(want string) {
	f.Helper()
	if got := strings.Join(f.steps, " "); got != want {
		f.Errorf("the steps were %q, want %q", got, want)
	}
}

func (f *fixture) wantPublished() {
	f.Helper()
	if f.published == nil || string(f.written) != wholeFile {
		f.Errorf("%q was written and %+v published, want the whole file", f.written, f.published)
	}
	if f.finish.GetWritten() == nil || f.finish.GetToken() != token {
		f.Errorf("Finish is %v, want written under token %d", f.finish, token)
	}
}
