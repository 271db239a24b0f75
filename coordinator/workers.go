package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"chunkline/cluster"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
)

// claimPollTimeout is how long a claim waits for work. It is well within the
// time that the client gives a call.
const claimPollTimeout = 2 * time.Second

// workerService answers workers. Only the leader gets their calls.
type workerService struct{ *coordinator }

func unavailable(err error) error { return connect.NewError(connect.CodeUnavailable, err) }

func (s workerService) Submit(ctx context.Context, submission *wire.Submission) (*wire.Reply, error) {
	if err := validateSubmission(submission); err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	t := s.replica.leading()
	if t == nil {
		return nil, unavailable(cluster.ErrNotLeader)
	}
	if len(submission.Ops) == 1 && submission.Ops[0].GetClaim() != nil && !s.awaitWork(ctx, t, submission) {
		return &wire.Reply{Epoch: submission.Epoch, Results: []*wire.Result{{}}}, nil
	}
	reply, err := s.commit(ctx, t, submission)
	if errors.Is(err, errNotUpgraded) { // a follower would take "unavailable" for a change of leader
		return nil, connect.NewError(connect.CodeFailedPrecondition, err)
	}
	if err != nil {
		return nil, unavailable(err)
	}
	return reply, nil
}

// validateSubmission rejects the ops that only the leader or an operator may submit, and
// those of a newer version, which this release might apply differently from a newer replica.
func validateSubmission(s *wire.Submission) error {
	if s.Version > wire.Version {
		return fmt.Errorf("the worker speaks version %d and the leader %d: upgrade the coordinators first", s.Version, wire.Version)
	}
	for _, op := range s.Ops {
		if op.Kind == nil || op.GetConfigure() != nil || op.GetLeaseExpiry() != nil || op.GetUpgrade() != nil ||
			op.GetReplay() != nil || op.GetSetPipeline() != nil || op.GetIntervene() != nil || op.GetRetry() != nil || op.GetCancel() != nil ||
			op.GetAcknowledge() != nil || op.GetAttendance() != nil {
			return errors.New("that op is not a worker's")
		}
		if s.Worker == "" || s.Epoch == "" && op.GetJoin() == nil {
			return errors.New("a worker must name itself, and join first")
		}
	}
	return nil
}

// awaitWork long-polls: it holds a claim until the ledger has a task for it, so that
// tasks reach workers at once, and an idle cluster writes nothing.
func (s workerService) awaitWork(ctx context.Context, t *term, submission *wire.Submission) bool {
	ctx, cancel := context.WithTimeout(ctx, claimPollTimeout)
	defer cancel()
	for {
		var ready bool
		var turn time.Duration
		var changed <-chan struct{}
		s.replica.with(func(l *ledger.Ledger) {
			ready, turn = t.leader.Admit(l, submission, time.Now())
			changed = s.replica.changed
		})
		if ready {
			return ctx.Err() == nil
		}
		select {
		case <-changed:
		case <-time.After(min(cmp.Or(turn, tickInterval), tickInterval)):
		case <-t.done:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

func (s workerService) Heartbeat(ctx context.Context, beat *wire.Beat) (reply *wire.BeatReply, err error) {
	t := s.replica.leading()
	if t == nil {
		return nil, unavailable(cluster.ErrNotLeader)
	}
	// The heartbeat counts at once, however long the quorum takes to confirm that this node leads.
	s.replica.with(func(l *ledger.Ledger) { reply = t.leader.Heartbeat(l, beat, time.Now()) })
	if err := s.node.Verify(ctx); err != nil {
		return nil, unavailable(err)
	}
	return reply, nil
}

// verifiedTerm returns the current term, once a quorum has confirmed that this node still leads.
func (c *coordinator) verifiedTerm(ctx context.Context) (*term, error) {
	t := c.replica.leading()
	if t == nil {
		return nil, cluster.ErrNotLeader
	}
	return t, c.node.Verify(ctx)
}
