package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/time/rate"

	"chunkline/coordinator/api/wire"
)

// Link is one worker's session with the coordinators, for one epoch. It batches ops
// that are submitted at the same time into one log entry.
type Link struct {
	client     *Client
	heartbeats *Client // has a timeout short enough to renew leases at another node if one hangs
	services   []wire.WorkerServiceClient
	worker     string
	epoch      string

	ctx     context.Context // ends with Close
	cancel  func()
	senders sync.WaitGroup

	filled  chan struct{} // signals that the queue should be sent without waiting
	limiter *rate.Limiter

	mu       sync.Mutex
	queue    []*pending
	sending  int
	searched time.Time // when the latest search for the leader began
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
	l := &Link{client: c, worker: worker, filled: make(chan struct{}, 1), limiter: newCallLimiter()}
	for node := range c.urls {
		l.services = append(l.services, c.workerService(node))
	}
	result, err := l.sendUnbatched(ctx, &wire.Op{Kind: &wire.Op_Join{Join: pipeline}})
	// A denial is permanent only here. A worker that has joined keeps retrying while the token is rotated.
	if refusal, denied := denial(err); denied {
		return nil, nil, &wire.Refusal{Reason: refusal.Message}
	} else if err != nil {
		return nil, nil, err
	}
	l.epoch = result.Terms.GetEpoch()
	l.heartbeats = c.withTimeout(min(c.timeout, time.Duration(result.Terms.GetLease())/2))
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
		return l.sendUnbatched(ctx, op) // it waits for work, and must not hold others up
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

func (l *Link) sendUnbatched(ctx context.Context, op *wire.Op) (*wire.Result, error) {
	p := &pending{op: op, done: make(chan struct{})}
	l.send(ctx, []*pending{p})
	return p.result, p.err
}

func (l *Link) send(ctx context.Context, batch []*pending) {
	submission := &wire.Submission{Version: wire.Version, Epoch: l.epoch, Worker: l.worker}
	for _, p := range batch {
		submission.Ops = append(submission.Ops, p.op)
	}
	var reply *wire.Reply
	err := l.client.each(ctx, func(ctx context.Context, node int) (err error) {
		reply, err = l.services[node].Submit(ctx, submission)
		return unwrapRPC(err)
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
	err = l.heartbeats.each(ctx, func(ctx context.Context, node int) (err error) {
		ctx, call := connect.NewClientContext(ctx)
		reply, err = l.services[node].Heartbeat(ctx, beat)
		if err == nil && call.ResponseHeader().Get(wire.HeaderForwarded) != "" {
			l.switchToLeader(node)
		}
		return unwrapRPC(err)
	})
	return reply, err
}

// unwrapRPC strips the RPC layer off an error.
func unwrapRPC(err error) error {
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

// searchInterval limits how often a worker searches for a leader that it cannot reach or has no URL of.
const searchInterval = 10 * time.Second

// switchToLeader moves the client to the leader, which saves each call a hop.
// Calls go on through the follower until the leader itself has answered.
func (l *Link) switchToLeader(follower int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.searched) < searchInterval {
		return
	}
	l.searched = time.Now()
	l.senders.Go(func() {
		for node := range l.client.urls {
			if node != follower && l.client.isLeader(l.ctx, node) {
				l.client.current.CompareAndSwap(int64(follower), int64(node))
				return
			}
		}
	})
}

func (c *Client) isLeader(ctx context.Context, node int) bool {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	response, err := c.do(ctx, node, get("/v1/status"))
	if err != nil {
		return false
	}
	defer response.Body.Close()
	var status Status
	return json.NewDecoder(response.Body).Decode(&status) == nil && status.Leader != "" && response.Header.Get(wire.HeaderForwarded) == ""
}
