package stager_test

import (
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledgertest"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/record"
	"chunkline/worker/internal/stager"
)

const (
	chunkSize    = 1 << 20
	stripeChunks = 5 // the fewest that make a legal part
	linger       = 10 * time.Second
)

var (
	start     = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	partition = record.Partition{Topic: "chunks"}
)

// scheduler queues jobs for the test to run one by one, on a clock that the test moves.
type scheduler struct {
	now  time.Time
	jobs []func() func()
}

func (s *scheduler) Now() time.Time        { return s.now }
func (s *scheduler) Go(work func() func()) { s.jobs = append(s.jobs, work) }

func (s *scheduler) Sleep(ctx context.Context, d time.Duration) error {
	s.now = s.now.Add(d)
	return ctx.Err()
}

// runNext runs the oldest job and then its result. It reports whether there was one.
func (s *scheduler) runNext() bool {
	if len(s.jobs) == 0 {
		return false
	}
	work := s.jobs[0]
	s.jobs = s.jobs[1:]
	work()()
	return true
}

// coordinator is the real ledger, without Raft.
type coordinator struct {
	job.Coordinator // the stager sends no heartbeats

	clock  *scheduler
	ledger *ledgertest.Ledger
	leader *ledgertest.Leader
	// reportView, if set, is the answer to every report.
	reportView *wire.View
	reports    []*wire.Report // that got it and have chunks
}

func (c *coordinator) Submit(_ context.Context, op *wire.Op) (*wire.Result, error) {
	if op.GetReport() != nil && c.reportView != nil {
		if len(op.GetReport().Extents) > 0 {
			c.reports = append(c.reports, op.GetReport())
		}
		return &wire.Result{Views: []*wire.View{c.reportView}}, nil
	}
	submission := &wire.Submission{Worker: "worker", Ops: []*wire.Op{op}}
	reply, err := c.ledger.Apply(c.leader.Stamp(c.ledger, c.clock.now).Entry(submission))
	if err != nil {
		return nil, err
	}
	return reply.Result(submission, 0)
}

type kafka struct {
	stager.Kafka // no test asks for a position

	committed   int64
	deadLetters []stager.DeadLetter
}

func (k *kafka) Commit(_ context.Context, offsets []stager.Offset) ([]stager.Offset, error) {
	k.committed = offsets[0].Next
	return offsets, nil
}

func (*kafka) Pause(record.Partition, bool) {}

func (k *kafka) DeadLetter(_ context.Context, letters ...stager.DeadLetter) error {
	k.deadLetters = append(k.deadLetters, letters...)
	return nil
}

type target struct {
	storage.Target // the stager publishes nothing

	takesParts bool
	dropsParts bool
	parts      map[int32][]byte
}

func (t *target) TakesParts() bool { return t.takesParts }
func (t *target) DropsParts() bool { return t.dropsParts }

func (*target) Room(int64) error { return nil }

func (*target) CreateUpload(context.Context, storage.File) (string, error) { return "upload", nil }

func (t *target) PutPart(_ context.Context, _ storage.Upload, number int32, content storage.Content) (etag string, err error) {
	t.parts[number], err = io.ReadAll(content)
	return "etag", err
}

type staging struct {
	storage.Staging // the stager only writes

	segments [][]byte
}

func (*staging) Admit(storage.File, int64) error { return nil }

func (s *staging) Put(_ context.Context, _ string, content storage.Content) error {
	data, err := io.ReadAll(content)
	s.segments = append(s.segments, data)
	return err
}

// merge is one call of Config.Merge.
type merge struct {
	task *wire.Task
	file *record.Bundle
	done func(*wire.View)
}

// fixture is a stager that has one partition, and no task runner.
type fixture struct {
	*testing.T
	stager      *stager.Stager
	clock       scheduler
	coordinator coordinator
	kafka       kafka
	target      target
	staging     staging
	merges      []merge
	nextOffset  int64
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, clock: scheduler{now: start}, target: target{takesParts: true, parts: map[int32][]byte{}}}
	l := ledgertest.New()
	f.coordinator = coordinator{clock: &f.clock, ledger: l, leader: ledgertest.NewLeader(l, start)}
	f.submit(&wire.Op{Kind: &wire.Op_Configure{Configure: &wire.Configure{Seed: "seed", Settings: &wire.Settings{
		Lease: int64(time.Minute), ExpireAfter: int64(time.Hour), ForgetAfter: int64(time.Hour), MaxClockAhead: int64(time.Hour),
		MaxUnfinished: 100, MaxPaths: 100,
	}}}})
	joined := f.submit(&wire.Op{Kind: &wire.Op_Join{Join: &wire.Pipeline{Topics: []string{partition.Topic}, Group: "group"}}})

	env := &job.Env{
		Worker: "worker", Scheduler: &f.clock, Coordinator: &f.coordinator, Staging: &f.staging, Dest: &f.target,
		Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	env.Start(t.Context(), joined.Terms)
	f.stager = stager.New(env, stager.Config{
		Kafka: &f.kafka, Budget: 64 << 20, Linger: linger, MaxPath: chunk.MaxPath,
		Merge: func(task *wire.Task, file *record.Bundle, done func(*wire.View)) {
			f.merges = append(f.merges, merge{task, file, done})
		},
	})
	f.stager.Assign(stager.Assignment{Partition: partition}, stager.Start{LeaderEpoch: record.NoEpoch}, 0)
	return f
}

func (f *fixture) submit(op *wire.Op) *wire.Result {
	f.Helper()
	result, err := f.coordinator.Submit(f.Context(), op)
	if err != nil {
		f.Fatal(err)
	}
	return result
}

// receive hands the stager one fetch, which reaches the end of the partition.
func (f *fixture) receive(chunks ...*chunk.Record) {
	f.Helper()
	batch, fetch := stager.Batch{}, &record.Fetch{Size: int64(len(chunks)+1) * chunkSize}
	for _, c := range chunks {
		r := new(record.Opener).Open(f.nextOffset, record.NoEpoch, c.Headers(), c.Value, fetch)
		if r.Fault != nil {
			f.Fatal(r.Fault)
		}
		batch.Records = append(batch.Records, r)
		f.nextOffset++
	}
	batch.Bounds = stager.Bounds{Partition: partition, End: f.nextOffset}
	f.stager.Receive(batch)
	f.settle()
}

// settle steps the stager as the loop does, until no job is left.
func (f *fixture) settle() {
	f.Helper()
	for range 1000 {
		if f.stager.Step(); f.stager.Ctx.Err() != nil {
			f.Fatalf("the session has ended: %v", context.Cause(f.stager.Ctx))
		}
		if !f.clock.runNext() {
			return
		}
	}
	f.Fatal("the stager starts jobs without end")
}

// pass moves the clock on, a tick at a time.
func (f *fixture) pass(d time.Duration) {
	f.Helper()
	for range d / job.Tick {
		f.clock.now = f.clock.now.Add(job.Tick)
		f.settle()
	}
}

// newFile returns a file's bytes, and the records that a sender makes of them.
func newFile(size int) (data []byte, chunks []*chunk.Record) {
	data = make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it cannot fail
	file := chunk.File{
		Generation: chunk.Generation{Path: "file", Created: start, ID: "id"},
		ChunkSize:  chunkSize, Size: int64(size), Stripe: stripeChunks,
	}
	for offset := 0; offset < size; offset += chunkSize {
		value := data[offset:min(offset+chunkSize, size)]
		chunks = append(chunks, &chunk.Record{File: file, Index: int64(len(chunks)), Value: value, CRC: chunk.Checksum(value)})
	}
	last := chunks[len(chunks)-1]
	last.Last, last.FileCRC = true, chunk.Checksum(data)
	return data, chunks
}
