package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"unicode/utf8"

	"chunkline/coordinator/api/wire"
	"chunkline/storage"
)

// errInDoubt marks a write to the destination that may have happened, or may
// yet. The lease is then left to lapse: only that waits out the request.
var errInDoubt = errors.New("the outcome of a write is unknown")

// pageSize is how many things one request lists or asks about.
const pageSize = 1000

// run is one task being carried out. Each step sets the outcome in finish, or
// returns an error, or does neither and so hands the lease back.
type run struct {
	*jobs
	task   *wire.Task
	finish *wire.Finish
}

// carryOut works on a task until ctx ends, and reports on it until reporting
// ends. The error is the task's trouble, which has been logged and reported.
func (j *jobs) carryOut(ctx, reporting context.Context, task *wire.Task, memory *bundle) (view *wire.View, trouble error) {
	r := run{j, task, &wire.Finish{Token: task.Token, Key: task.File.GetKey()}}
	switch err := r.work(ctx, memory); {
	case errors.Is(err, errInDoubt):
		j.Log.Warn("leaving a lease to lapse", "path", task.Path, "error", err)
		return nil, err
	case err != nil && ctx.Err() == nil:
		trouble = err
		j.Log.Warn("a task failed", "task", task.Kind.String(), "path", task.Path, "error", err)
		r.finish.Outcome = &wire.Finish_Trouble{Trouble: &wire.Trouble{Reason: reason(err), Refused: storage.KindOf(err) == storage.Refused, Denied: denied(err)}}
	}
	result, err := j.submit(reporting, &wire.Op{Kind: &wire.Op_Finish{Finish: r.finish}})
	if r.finish.GetWritten() != nil && j.Published != nil {
		j.Published(task.File.Key.Generation(), task.File.GetSize())
	}
	if err == nil && len(result.Views) > 0 {
		view = result.Views[0]
	}
	return view, trouble
}

// denied reports whether the destination refused for lack of permission.
func denied(err error) bool {
	return storage.Denied(err) || storage.KindOf(err) == storage.Refused && errors.Is(err, fs.ErrPermission)
}

func (r run) work(ctx context.Context, memory *bundle) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// The fence: an upload that a former holder could still complete, or a
	// draft that it could still rename, goes before anything is looked at or written.
	if r.Directory != nil && r.task.Path != "" && r.task.Kind != wire.Task_KIND_TIDY { // which does no more than that
		if err := r.revoke(ctx, r.task.Path); err != nil {
			return err
		}
	}
	for _, id := range r.task.Abort {
		if err := r.abort(ctx, storage.Upload{Path: r.task.Path, ID: id}); err != nil {
			return err
		}
		r.finish.Aborted = append(r.finish.Aborted, id)
	}
	switch r.task.Kind {
	case wire.Task_KIND_MERGE:
		if r.Directory != nil {
			return r.mergeDraft(ctx, memory)
		}
		if r.task.Merge.Multipart {
			return r.mergeParts(ctx)
		}
		return r.mergeSingle(ctx, memory)
	case wire.Task_KIND_LOOK:
		object, err := r.look(ctx)
		if err == nil {
			r.looked(object)
		}
		return err
	case wire.Task_KIND_REFETCH:
		return r.refetch(ctx)
	case wire.Task_KIND_TIDY:
		return r.done(r.tidy(ctx, r.task.Path))
	case wire.Task_KIND_REMOVE:
		return r.done(r.remove(ctx, r.task.Segments))
	case wire.Task_KIND_SWEEP:
		return r.done(errors.Join(r.sweep(ctx), r.tidy(ctx, "")))
	case wire.Task_KIND_NOTIFY:
		return r.done(r.Kafka.Notify(ctx, r.task.Notices))
	case wire.Task_KIND_RUN:
		r.execute(ctx)
	}
	return nil
}

func (r run) done(err error) error {
	if err == nil {
		r.finish.Outcome = &wire.Finish_Done{Done: &wire.Done{}}
	}
	return err
}

func (r run) look(ctx context.Context) (object *storage.Object, err error) {
	err = r.retry(ctx, func() (err error) {
		object, err = r.viewer().Look(ctx, r.task.Path)
		return err
	})
	return object, err
}

func (r run) looked(object *storage.Object) {
	r.finish.Outcome = &wire.Finish_Looked{Looked: &wire.Looked{Object: describe(object)}}
}

func describe(object *storage.Object) *wire.Object {
	if object == nil {
		return nil
	}
	described := &wire.Object{Size: object.Size, Crc: object.CRC}
	// Anyone may have written the metadata, and the ledger takes only text.
	if object.Generation != nil && utf8.ValidString(object.Generation.ID) {
		described.Key = wire.NewKey(*object.Generation)
	}
	return described
}

func (r run) remove(ctx context.Context, segments []string) error {
	if len(segments) == 0 {
		return nil
	}
	return r.retry(ctx, func() error { return r.Staging.Remove(ctx, segments) })
}

func (r run) orphans(ctx context.Context, found *wire.Leftovers) (*wire.Leftovers, error) {
	result, err := r.submit(ctx, &wire.Op{Kind: &wire.Op_Orphans{Orphans: found}})
	return result.GetOrphans(), err
}

// sweep removes the segments that were never reported.
func (r run) sweep(ctx context.Context) error {
	for after := ""; ; {
		names, err := r.Staging.List(ctx, after, pageSize)
		if err != nil || len(names) == 0 {
			return err
		}
		orphans, err := r.orphans(ctx, &wire.Leftovers{Segments: names})
		if err != nil {
			return err
		}
		if err := r.remove(ctx, orphans.GetSegments()); err != nil {
			return err
		}
		after = names[len(names)-1]
	}
}

// tidy removes the uploads or drafts that nothing owns, on one path or with "" on any.
func (r run) tidy(ctx context.Context, path string) error {
	if r.Directory != nil {
		return r.revoke(ctx, path)
	}
	uploads, err := r.Destination.Uploads(ctx, path)
	if err != nil {
		return err
	}
	for page := range slices.Chunk(uploads, pageSize/4) {
		found := &wire.Leftovers{}
		for _, u := range page {
			found.Uploads = append(found.Uploads, &wire.Leftovers_Upload{Path: u.Path, Id: u.ID})
		}
		orphans, err := r.orphans(ctx, found)
		if err != nil {
			return err
		}
		for _, u := range orphans.GetUploads() {
			if err := r.abort(ctx, storage.Upload{Path: u.Path, ID: u.Id}); err != nil {
				return fmt.Errorf("%q: %w", u.Path, err)
			}
		}
	}
	return nil
}
