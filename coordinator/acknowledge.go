package coordinator

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
)

func (c *coordinator) acknowledge(r *http.Request, request api.AcknowledgeRequest) (done api.Acknowledged, _ error) {
	if boolValue(request.Gaps)+boolValue(request.Sender != nil)+boolValue(request.Worker != "") != 1 {
		return done, api.Errorf(http.StatusBadRequest, "give either gaps, a sender or a worker")
	}
	if request.Worker != "" {
		return done, c.dismiss(r.Context(), request.Worker)
	}
	op := &wire.Acknowledge{Sender: request.Sender}
	if err := c.read(r.Context(), func(l *ledger.Ledger) {
		if request.Gaps {
			op.Checkpoint, done.Gaps = l.Checkpoint(), l.Status().OpenGaps
		}
	}); err != nil {
		return done, err
	}
	_, err := c.commitAdminOp(r.Context(), "", &wire.Op{Kind: &wire.Op_Acknowledge{Acknowledge: op}})
	if err == nil && done.Gaps > 0 {
		c.Log.Warn("an operator has acknowledged the gaps; their files may be missing", "gaps", done.Gaps)
	}
	return done, err
}

// dismiss forgets a worker that is gone.
func (c *coordinator) dismiss(ctx context.Context, id string) error {
	t, err := c.verifiedTerm(ctx)
	if err != nil {
		return err
	}
	var wasGone bool
	c.replica.with(func(*ledger.Ledger) { wasGone = t.leader.Dismiss(id) })
	if !wasGone {
		return api.Errorf(http.StatusConflict, "no worker with the id %q is gone", id)
	}
	return c.storeAttendance(ctx, t)
}

// goneWarnings names the workers that have ceased without a clean stop.
func goneWarnings(workers []api.GoneWorker) []string {
	var ids []string
	for _, w := range workers {
		ids = append(ids, w.ID)
	}
	if len(ids) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the heartbeats of %s have ceased without a clean stop: start a worker in its place, or run chunkline acknowledge worker ID",
		enumerate("worker", ids))}
}

// silenceWarnings names the senders whose heartbeats have ceased.
func silenceWarnings(senders []api.Sender) []string {
	var names []string
	for _, s := range senders {
		if s.Silent {
			names = append(names, strconv.Quote(s.Name))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the heartbeats of %s have ceased without a clean stop: start the watcher again, or if it is gone for good, run chunkline acknowledge sender NAME",
		enumerate("sender", slices.Compact(names)))}
}
