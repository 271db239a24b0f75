package tasks

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"chunkline/coordinator/api/wire"
	"chunkline/storage"
	"chunkline/worker/internal/executor"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/record"
)

// errUnknownOutcome marks a write to the destination that may have happened, or may
// yet. The lease is then left to expire, since only that outlasts the request.
var errUnknownOutcome = errors.New("the outcome of a write is unknown")

// task is one lease being worked on. Each step sets the outcome in finish, or
// returns an error, or does neither and so hands the lease back.
type task struct {
	*job.Env
	*Config
	spec     *wire.Task     // what the ledger has leased
	inMemory *record.Bundle // the file, if the stager has all of it
	finish   *wire.Finish

	// keptAs is where a diverted generation is written.
	keptAs string
	// way is how the merge has made way for its write, if it replaces a file.
	way *way

	rereads      *rereads
	sessionBegan time.Time
}

// run works on the task until ctx ends, and then reports to the ledger. It returns the
// ledger's view of the task's file, and the task's error, which it has already logged.
func (t *task) run(ctx context.Context) (view *wire.View, failure error) {
	t.finish = &wire.Finish{Token: t.spec.Token, Key: t.spec.File.GetKey()}
	switch err := t.work(ctx); {
	case errors.Is(err, errUnknownOutcome):
		t.Log.Warn("leaving a lease to expire", "path", t.spec.Path, "error", err)
		return nil, err
	case err != nil && ctx.Err() == nil:
		failure = err
		t.Log.Warn("a task failed", "task", t.spec.Kind.String(), "path", t.spec.Path, "error", err)
		t.setFailed(&wire.TaskError{Reason: job.Reason(err), Refused: storage.KindOf(err) == storage.Refused, Denied: storage.Denied(err)})
	}
	result, err := t.Submit(t.Ctx, &wire.Op{Kind: &wire.Op_Finish{Finish: t.finish}})
	if t.finish.GetWritten() != nil && t.keptAs == "" && !t.spec.File.Removal && t.Published != nil {
		t.Published(t.spec.File.Key.Generation(), t.spec.File.GetSize())
	}
	if err == nil && len(result.Views) > 0 {
		view = result.Views[0]
	}
	return view, failure
}

func (t *task) work(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := t.fence(ctx); err != nil {
		return err
	}
	switch t.spec.Kind {
	case wire.Task_KIND_MERGE:
		if t.spec.File.Removal {
			return t.removeFile(ctx)
		}
		err := t.merge(ctx)
		t.prune(ctx)
		return err
	case wire.Task_KIND_STAT: // check what is at the path
		return t.look(ctx)
	case wire.Task_KIND_RESTORE: // restore chunks from Kafka
		return t.restore(ctx)
	case wire.Task_KIND_COMPARE:
		return t.compare(ctx)
	case wire.Task_KIND_CLEANUP: // clean up after a generation
		return t.setDoneUnless(t.abortOrphanUploads(ctx, t.spec.Path))
	case wire.Task_KIND_REMOVE:
		return t.setDoneUnless(t.removeSegments(ctx, t.spec.Segments))
	case wire.Task_KIND_SWEEP:
		return t.setDoneUnless(errors.Join(t.removeOrphanSegments(ctx), t.revokeDrafts(ctx, ""), t.abortOrphanUploads(ctx, ""), t.pruneAll(ctx)))
	case wire.Task_KIND_NOTIFY:
		return t.setDoneUnless(t.Kafka.Notify(ctx, t.spec.Events))
	case wire.Task_KIND_RUN:
		t.execute(ctx)
	}
	return nil
}

// fence revokes the drafts and aborts the uploads that an earlier holder of the path
// could still commit. It comes before anything at the path is read or written.
func (t *task) fence(ctx context.Context) error {
	if t.spec.Path == "" {
		return nil
	}
	if err := t.revokeDrafts(ctx, t.spec.Path); err != nil {
		return err
	}
	for _, id := range t.spec.Abort {
		if err := t.Abort(ctx, job.Upload(t.spec.Path, id)); err != nil {
			return err
		}
		t.finish.Aborted = append(t.finish.Aborted, id)
	}
	return nil
}

// look stats the path. For a delta that lacks its base, it also looks for that, and lists where the partitions end.
func (t *task) look(ctx context.Context) error {
	object, err := t.stat(ctx)
	var bases []*wire.Key
	for _, base := range t.spec.Bases {
		found := false
		if err == nil {
			found, err = t.HasBase(ctx, base.Generation())
		}
		if found {
			bases = append(bases, base)
		}
	}
	var ends []*wire.Offset
	if err == nil && t.spec.ListEnds {
		ends, err = t.Kafka.Ends(ctx)
	}
	if err == nil {
		t.setFound(object)
		t.finish.GetStat().Ends, t.finish.GetStat().Bases = ends, bases
	}
	return err
}

// stat returns what is at the name that the task is about.
func (t *task) stat(ctx context.Context) (object *storage.Object, err error) {
	err = t.Retry(ctx, func() (err error) {
		if object, err = t.Dest.Stat(ctx, cmp.Or(t.keptAs, t.spec.Path)); err == nil {
			object, err = t.readBackIfSuspect(ctx, object)
		}
		return err
	})
	return object, err
}

// execute runs an executor. A run that was begun is never just handed back,
// since under at-most-once it must not be begun again.
func (t *task) execute(ctx context.Context) {
	notice := t.spec.Events[0]
	err := t.Executors.Run(ctx, t.spec.Executor, notice)
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted: its worker was stopping, or had lost the lease")
	}
	if t.setDoneUnless(err) != nil {
		t.Log.Warn("an executor failed", "executor", t.spec.Executor, "path", notice.Path, "event", notice.Id, "error", err)
		failure := &wire.TaskError{Reason: job.Reason(err)}
		if response, ok := errors.AsType[*executor.ResponseError](err); ok {
			failure.RetryAfter, failure.Park = int64(response.RetryAfter), response.Gone
		}
		t.setFailed(failure)
	}
}

// The methods below set the task's outcome.

func (t *task) setDoneUnless(err error) error {
	if err == nil {
		t.finish.Outcome = &wire.Finish_Done{Done: &wire.Done{}}
	}
	return err
}

func (t *task) setFailed(failure *wire.TaskError) {
	t.finish.Outcome = &wire.Finish_TaskError{TaskError: failure}
}

func (t *task) setWritten(upload string) {
	t.finish.Outcome = &wire.Finish_Written{Written: &wire.Written{Upload: upload, Kept: t.keptAs}}
}

func (t *task) setDamaged(damage *wire.Damage) {
	t.Log.Warn("staged data is lost or damaged, and will be read from Kafka again", "path", t.spec.Path)
	t.finish.Outcome = &wire.Finish_Damage{Damage: damage}
}

func (t *task) setFound(object *storage.Object) {
	t.finish.Outcome = &wire.Finish_Stat{Stat: &wire.Stat{Object: describe(object)}}
}

func describe(object *storage.Object) *wire.Object {
	if object == nil {
		return nil
	}
	described := &wire.Object{Size: object.Size, Crc: object.CRC, Altered: object.Altered, Lineage: strings.ToValidUTF8(object.Lineage, "?")}
	if !object.Edited.IsZero() {
		described.Edited = object.Edited.UnixNano()
	}
	// Anyone may have written the metadata, and the ledger takes only text. A kept generation is another path's.
	if object.Generation != nil && !object.Kept && utf8.ValidString(object.Generation.ID) {
		described.Key = wire.NewKey(*object.Generation)
	}
	return described
}
