package coordinator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"chunkline/cluster"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledger"
)

// claimPatience is how long a claim waits for work. It is well within the
// time that the client gives a call.
const claimPatience = 2 * time.Second

// workerService answers workers. Only the leader gets their calls.
type workerService struct{ *coordinator }

func unavailable(err error) error { return connect.NewError(connect.CodeUnavailable, err) }

func (s workerService) Submit(ctx context.Context, submission *wire.Submission) (*wire.Reply, error) {
	if err := admissible(submission); err != nil {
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
	if err != nil {
		return nil, unavailable(err)
	}
	return reply, nil
}

// admissible keeps out of the log what a worker has no business sending, and
// what this release might apply otherwise than a newer replica.
func admissible(s *wire.Submission) error {
	if s.Version > wire.Version {
		return fmt.Errorf("the worker speaks version %d and the leader %d: upgrade the coordinators first", s.Version, wire.Version)
	}
	for _, op := range s.Ops {
		if op.Kind == nil || op.GetConfigure() != nil || op.GetLapse() != nil || op.GetUpgrade() != nil ||
			op.GetReplay() != nil || op.GetSetPipeline() != nil || op.GetIntervene() != nil {
			return errors.New("that op is not a worker's")
		}
		if s.Worker == "" || s.Epoch == "" && op.GetJoin() == nil {
			return errors.New("a worker must name itself, and join first")
		}
	}
	return nil
}

// awaitWork holds a claim until the ledger has something for it. So tasks
// reach workers at once, and an idle cluster writes nothing.
func (s workerService) awaitWork(ctx context.Context, t *term, submission *wire.Submission) bool {
	ctx, cancel := context.WithTimeout(ctx, claimPatience)
	defer cancel()
	timer := time.NewTimer(tickInterval)
	defer timer.Stop()
	for claim := submission.Ops[0].GetClaim(); ; {
		var ready bool
		var changed <-chan struct{}
		wait := tickInterval
		s.replica.with(func(l *ledger.Ledger) {
			now := time.Now()
			ready, changed = t.leader.Answers(l, submission, claim, now), s.replica.changed
			if ready && t.leader.Unhurried(l, submission, claim, now) {
				if turn := t.chores.take(now); turn > 0 {
					ready, wait = false, min(wait, turn)
				}
			}
		})
		if ready {
			return ctx.Err() == nil
		}
		timer.Reset(wait)
		select {
		case <-changed:
		case <-timer.C:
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
	// The worker has been heard, however slow the quorum is to vouch for the answer.
	s.replica.with(func(l *ledger.Ledger) { reply = t.leader.Heartbeat(l, beat, time.Now()) })
	if err := s.node.Verify(ctx); err != nil {
		return nil, unavailable(err)
	}
	return reply, nil
}

// verified returns the current term, once a quorum has said that it still runs.
func (c *coordinator) verified(ctx context.Context) (*term, error) {
	t := c.replica.leading()
	if t == nil {
		return nil, cluster.ErrNotLeader
	}
	return t, c.node.Verify(ctx)
}
