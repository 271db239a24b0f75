package engine

import (
	"context"
	"errors"

	"chunkline/coordinator/api/wire"
)

// execute runs an executor. A run that was begun is never just handed back,
// since under at-most-once it must not be begun again.
func (r run) execute(ctx context.Context) {
	notice := r.task.Notices[0]
	err := r.Executors.Run(ctx, r.task.Executor, notice)
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted: its worker was stopping, or had lost the lease")
	}
	if r.done(err) != nil {
		r.Log.Warn("an executor failed", "executor", r.task.Executor, "path", notice.Path, "event", notice.Id, "error", err)
		r.finish.Outcome = &wire.Finish_Trouble{Trouble: &wire.Trouble{Reason: reason(err)}}
	}
}
