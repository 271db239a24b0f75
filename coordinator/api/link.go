package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"chunkline/coordinator/api/wire"
)

const (
	// maxBatch keeps a log entry under the half mebibyte that Raft likes.
	maxBatch = 384 << 10
	// maxCalls batches may be under way. Ops that come meanwhile form the next,
	// so batches grow with the load and an idle worker waits for nothing.
	maxCalls = 2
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

	mu      sync.Mutex
	queue   []*pending
	sending int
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
	l := &Link{client: c, worker: worker}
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
	l.mu.Lock()
	if op.GetConfirm() != nil {
		l.queue = slices.Insert(l.queue, 0, p) // its write's signature is running out
	} else {
		l.queue = append(l.queue, p)
	}
	if l.sending < maxCalls {
		l.sending++
		l.senders.Go(l.drain)
	}
	l.mu.Unlock()
	select {
	case <-p.done:
		return p.result, p.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *Link) drain() {
	for batch := l.take(); len(batch) > 0; batch = l.take() {
		l.send(l.ctx, batch)
	}
}

// take returns the next batch. With an empty one the caller must stop sending.
func (l *Link) take() []*pending {
	l.mu.Lock()
	defer l.mu.Unlock()
	n, size := 0, 0
	for ; n < len(l.queue); n++ {
		if size += proto.Size(l.queue[n].op); size > maxBatch && n > 0 {
			break
		}
	}
	if n == 0 {
		l.sending--
	}
	batch := l.queue[:n:n]
	l.queue = append([]*pending(nil), l.queue[n:]...)
	return batch
}

func (l *Link) alone(ctx context.Context, op *wire.Op) (*wire.Result, error) {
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
		reply, err = l.services[node].Heartbeat(ctx, beat)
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
