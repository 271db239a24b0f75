package api

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/time/rate"

	"chunkline/coordinator/api/wire"
)

// Link is one worker's line to the coordinators, for one epoch. It gathers ops
// that are submitted at the same time into one log entry.
type Link struct {
	client   *Client
	beats    *Client // leaves a frozen node in time to renew at another
	services []wire.WorkerServiceClient
	worker   string
	epoch    string

	ctx     context.Context // ends with Close
	cancel  func()
	senders sync.WaitGroup

	filled chan struct{} // the queue has become pressing
	pace   *rate.Limiter

	mu       sync.Mutex
	queue    []*pending
	sending  int
	searched time.Time // for the leader
}

type pending struct {
	op     *wire.Op
	done   chan struct{}
	result *wire.Result
	err    error
}

// Join enters a worker into the cluster. The error is a *wire.Refusal if the
// cluster will not have it.
func (c *Client) Join(ctx context.Context, worker string, pipeline *wire.Pipeline) (*Link, *wire.Terms, error) {
	l := &Link{client: c, worker: worker, filled: make(chan struct{}, 1), pace: newPace()}
	for _, url := range c.urls {
		l.services = append(l.services, wire.NewWorkerServiceClient(c.http, url, connect.WithAcceptCompression("gzip", nil, nil)))
	}
	result, err := l.alone(ctx, &wire.Op{Kind: &wire.Op_Join{Join: pipeline}})
	// Only here is it final: a worker that has joined waits out a change of token.
	if refusal, denied := denial(err); denied {
		return nil, nil, &wire.Refusal{Reason: refusal.Message}
	} else if err != nil {
		return nil, nil, err
	}
	l.epoch = result.Terms.GetEpoch()
	l.beats = c.patient(min(c.timeout, time.Duration(result.Terms.GetLease())/2))
	l.ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return l, result.Terms, nil
}

// Close ends the calls that are under way.
func (l *Link) Close() {
	l.cancel()
	l.senders.Wait()
}

// Submit has the ledger apply op. It fails for good with wire.ErrNewEpoch or a
// *wire.Refusal. After any other error op may have been applied, or may yet be.
func (l *Link) Submit(ctx context.Context, op *wire.Op) (*wire.Result, error) {
	if op.GetClaim() != nil {
		return l.alone(ctx, op) // it waits for work, and must not hold others up
	}
	p := &pending{op: op, done: make(chan struct{})}
	l.enqueue(p)
	select {
	case <-p.done:
		return p.result, p.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *Link) alone(ctx context.Context, op *wire.Op) (*wire.Result, error) {
	p := &pending{op: op, done: make(chan struct{})}
	l.send(ctx, []*pending{p})
	return p.result, p.err
}

func (l *Link) send(ctx context.Context, batch []*pending) {
	submission := &wire.Submission{Epoch: l.epoch, Worker: l.worker}
	for _, p := range batch {
		submission.Ops = append(submission.Ops, p.op)
	}
	submission.Version = wire.VersionOf(submission.Ops)
	var reply *wire.Reply
	err := l.client.each(ctx, func(ctx context.Context, node int) (err error) {
		reply, err = l.services[node].Submit(ctx, submission)
		return plain(err)
	})
	for i, p := range batch {
		if p.err = err; err == nil {
			p.result, p.err = reply.Result(submission, i)
		}
		close(p.done)
	}
}

// Heartbeat renews leases.
func (l *Link) Heartbeat(ctx context.Context, beat *wire.Beat) (reply *wire.BeatReply, err error) {
	err = l.beats.each(ctx, func(ctx context.Context, node int) (err error) {
		ctx, call := connect.NewClientContext(ctx)
		reply, err = l.services[node].Heartbeat(ctx, beat)
		if err == nil && call.ResponseHeader().Get(wire.HeaderForwarded) != "" {
			l.leaveFollower(node)
		}
		return plain(err)
	})
	return reply, err
}

// plain strips the RPC layer off an error.
func plain(err error) error {
	rpc, ok := errors.AsType[*connect.Error](err)
	switch {
	case !ok:
		return err
	case rpc.Code() == connect.CodeInvalidArgument && connect.IsWireError(rpc):
		return final{&wire.Refusal{Reason: rpc.Message()}}
	case rpc.Unwrap() == nil:
		return fmt.Errorf("the call failed: %w", err)
	}
	return rpc.Unwrap()
}
