package engine

import (
	"context"
	"errors"

	"chunkline/coordinator/api/wire"
	"chunkline/worker/internal/executor"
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
		trouble := &wire.Trouble{Reason: reason(err)}
		if response, ok := errors.AsType[*executor.ResponseError](err); ok {
			trouble.RetryAfter, trouble.Park = int64(response.RetryAfter), response.Gone
		}
		r.finish.Outcome = &wire.Finish_Trouble{Trouble: trouble}
	}
}
