package coordinator

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
)

func (c *coordinator) acknowledge(r *http.Request, request api.AcknowledgeRequest) (done api.Acknowledged, _ error) {
	if request.Gaps == (request.Sender != nil) {
		return done, api.Errorf(http.StatusBadRequest, "give either gaps or a sender")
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
