package tasks_test

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"log/slog"
	"testing"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/storage"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/tasks"
)

const epoch = "epoch"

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

// fixture is a runner without a stager. Its fakes write down the steps of the
// fencing protocol in the order in which they happen.
type fixture struct {
	*testing.T
	runner *tasks.Runner
	clock  scheduler

	// A test sets these.
	takesParts bool
	leaseLost  bool
	drafts     []storage.DraftName // of leases that have ended
	segments   map[string][]byte
	commitErr  error // of Publish and Complete

	offered   []*wire.Task // to the next claim
	steps     []string
	written   []byte
	published *storage.Object
	finish    *wire.Finish
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, clock: scheduler{now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}, segments: map[string][]byte{}}
	env := &job.Env{
		Worker: "worker", Scheduler: &f.clock, Coordinator: coordinator{f: f}, Staging: staging{f: f}, Dest: target{f: f},
		Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	env.Start(t.Context(), &wire.Terms{Epoch: epoch, Lease: int64(time.Minute)})
	f.runner = tasks.New(env, tasks.Config{})
	return f
}

func (f *fixture) step(name string) { f.steps = append(f.steps, name) }

// run lets the runner claim a task, and runs it to its end.
func (f *fixture) run(task *wire.Task) {
	f.Helper()
	f.offered = []*wire.Task{task}
	f.runner.Step(true)
	f.settle()
}

func (f *fixture) settle() {
	f.Helper()
	for f.clock.runNext() {
		f.runner.Step(false)
	}
	if tokens := f.runner.Tokens(false); len(tokens) > 0 {
		f.Errorf("the leases %v are still being renewed", tokens)
	}
}

func (f *fixture) write(content storage.Content) error {
	f.step("write")
	data, err := io.ReadAll(content)
	if err == nil {
		f.written = append(f.written, data...)
	}
	return err
}

func (f *fixture) commit(step string) error {
	if f.step(step); f.commitErr == nil {
		f.published = &storage.Object{Generation: &generation, Size: int64(len(f.written))}
	}
	return f.commitErr
}

type coordinator struct {
	job.Coordinator // the runner sends no heartbeats

	f *fixture
}

func (c coordinator) Submit(_ context.Context, op *wire.Op) (*wire.Result, error) {
	f, result := c.f, &wire.Result{}
	switch op := op.Kind.(type) {
	case *wire.Op_Claim:
		result.Tasks, f.offered = f.offered, nil
	case *wire.Op_Orphans:
		result.Orphans = op.Orphans
	case *wire.Op_Confirm:
		f.step("confirm")
		result.Confirmed = !f.leaseLost
	case *wire.Op_Part:
		result.Views = []*wire.View{{Upload: op.Part.Upload}}
	case *wire.Op_Segment:
		result.Views = []*wire.View{{Verdict: wire.View_VERDICT_LIVE, Settled: true}}
	case *wire.Op_Finish:
		f.step("finish")
		f.finish, result.Views = op.Finish, []*wire.View{{Settled: op.Finish.GetWritten() != nil}}
	default:
		f.Fatalf("the runner sent a %T", op)
	}
	return result, nil
}

type staging struct {
	storage.Staging // a merge only reads

	f *fixture
}

func (s staging) Read(_ context.Context, name string, offset, size int64) (io.ReadCloser, error) {
	data := s.f.segments[name]
	if offset >= int64(len(data)) {
		return nil, &storage.Error{Op: "read", Kind: storage.Missing, Err: fs.ErrNotExist}
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(data), offset, size)), nil
}

type target struct {
	storage.Target // for the methods that no test reaches

	f *fixture
}

// atomicTarget is like a directory whose consumer takes each file at once.
type atomicTarget struct{ target }

func (atomicTarget) Stat(context.Context, string) (*storage.Object, error) { return nil, nil }

func (t target) TakesParts() bool { return t.f.takesParts }

func (t target) Stat(context.Context, string) (*storage.Object, error) { return t.f.published, nil }

func (t target) Drafts(context.Context, string) ([]storage.DraftName, error) { return t.f.drafts, nil }

func (t target) Revoke(context.Context, storage.DraftName) error {
	t.f.step("revoke")
	return nil
}

func (t target) Abort(context.Context, storage.Upload) error {
	t.f.step("abort")
	return nil
}

func (t target) Begin(context.Context, storage.Lease, storage.Write) (storage.Draft, error) {
	t.f.step("begin")
	return draft{t.f}, nil
}

func (t target) PutPart(_ context.Context, _ storage.Upload, _ int32, content storage.Content) (string, error) {
	return "etag", t.f.write(content)
}

func (t target) PrepareCommit(context.Context, storage.Upload, []storage.Part, uint64, *storage.Object, time.Duration) (storage.Commit, error) {
	return func(context.Context) (bool, error) { return false, t.f.commit("complete") }, nil
}

func (t atomicTarget) PrepareCommit(context.Context, storage.Upload, []storage.Part, uint64, *storage.Object, time.Duration) (storage.Commit, error) {
	return func(context.Context) (bool, error) { return true, t.f.commit("complete") }, nil
}

type draft struct{ f *fixture }

func (d draft) Append(_ context.Context, content storage.Content) error { return d.f.write(content) }
func (d draft) Publish(context.Context) error                           { return d.f.commit("publish") }
func (d draft) Close()                                                  { d.f.step("close") }
