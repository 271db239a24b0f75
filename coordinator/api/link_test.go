package api_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
)

// ledger lets a worker join, and hands all other submissions to the test.
type ledger struct {
	wire.UnimplementedWorkerServiceHandler
	calls chan call
}

type call struct {
	*wire.Submission
	reply chan *wire.Reply // nil drops the connection
}

func (l ledger) Submit(ctx context.Context, s *wire.Submission) (*wire.Reply, error) {
	if s.Ops[0].GetJoin() != nil {
		return &wire.Reply{Epoch: "e", Results: []*wire.Result{{Terms: &wire.Terms{Epoch: "e"}}}}, nil
	}
	c := call{s, make(chan *wire.Reply, 1)}
	l.calls <- c
	select {
	case reply := <-c.reply:
		if reply == nil {
			panic(http.ErrAbortHandler)
		}
		return reply, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// echo answers each op with its own reason.
func (c call) echo() {
	reply := &wire.Reply{Epoch: c.Epoch}
	for _, op := range c.Ops {
		reply.Results = append(reply.Results, &wire.Result{Views: []*wire.View{{Waits: op.GetGap().GetReason()}}})
	}
	c.reply <- reply
}

func newLedger(t *testing.T) (ledger, *mock) {
	l := ledger{calls: make(chan call, 100)}
	_, handler := wire.NewWorkerServiceHandler(l)
	return l, serve(t, handler)
}

func join(t *testing.T, nodes ...*mock) *api.Link {
	link, _, err := newClient(t, nodes...).Join(t.Context(), "w", &wire.Pipeline{})
	t.Cleanup(must(link, err)(t).Close)
	return link
}

func gap(reason string) *wire.Op { return &wire.Op{Kind: &wire.Op_Gap{Gap: &wire.Gap{Reason: reason}}} }

// submit starts an op, which must be answered with its own echo.
func submit(t *testing.T, group *sync.WaitGroup, link *api.Link, op *wire.Op) {
	group.Go(func() {
		if result, err := link.Submit(t.Context(), op); err != nil || result.Views[0].Waits != op.GetGap().GetReason() {
			t.Errorf("an op got %v, or another's result", err)
		}
	})
}

func TestOpsThatWaitFormBoundedBatches(t *testing.T) {
	l, node := newLedger(t)
	link := join(t, node)
	var ops sync.WaitGroup
	var underWay []call
	for _, reason := range []string{"first", "second"} {
		submit(t, &ops, link, gap(reason))
		underWay = append(underWay, <-l.calls)
	}
	const waiting = 50
	for i := range waiting {
		submit(t, &ops, link, gap(strings.Repeat("x", 10<<10+i)))
	}
	for link.Queued() < waiting && !t.Failed() {
		time.Sleep(time.Millisecond)
	}
	submit(t, &ops, link, &wire.Op{Kind: &wire.Op_Claim{Claim: &wire.Claim{}}})
	claim := <-l.calls
	if len(claim.Ops) != 1 || claim.Ops[0].GetClaim() == nil {
		t.Errorf("a claim should pass the queue alone, but a call has %d ops", len(claim.Ops))
	}
	for _, c := range append(underWay, claim) {
		c.echo()
	}

	batches := 0
	for n := 0; n < waiting; batches++ {
		c := <-l.calls
		if size := proto.Size(c.Submission); size > 512<<10 || c.Epoch != "e" || c.Worker != "w" {
			t.Errorf("a batch of %d bytes is from %q in epoch %q", size, c.Worker, c.Epoch)
		}
		n += len(c.Ops)
		c.echo()
	}
	ops.Wait()
	if batches != 2 {
		t.Errorf("500 KiB of ops went in %d batches, want 2", batches)
	}
}

func TestBatchGoesToTheNextNodeWhenItsReplyIsLost(t *testing.T) {
	first, firstNode := newLedger(t)
	second, secondNode := newLedger(t)
	link := join(t, down(t), firstNode, secondNode)
	var ops sync.WaitGroup
	submit(t, &ops, link, gap("a"))
	lost := <-first.calls
	lost.reply <- nil
	repeat := <-second.calls
	if !proto.Equal(lost.Submission, repeat.Submission) {
		t.Errorf("%v was repeated as %v", lost.Submission, repeat.Submission)
	}
	repeat.echo()
	ops.Wait()
}

func TestRepliesThatAreNoResults(t *testing.T) {
	l, node := newLedger(t)
	link := join(t, node)
	answered := func(reply *wire.Reply) error {
		go func() { (<-l.calls).reply <- reply }()
		_, err := link.Submit(t.Context(), gap("a"))
		return err
	}
	if err := answered(&wire.Reply{Epoch: "another"}); !errors.Is(err, wire.ErrNewEpoch) {
		t.Errorf("another epoch gives %v", err)
	}
	if _, refused := errors.AsType[*wire.Refusal](answered(&wire.Reply{Epoch: "e", Results: []*wire.Result{{Refusal: "no"}}})); !refused {
		t.Error("a refusal is not returned as one")
	}
	if answered(&wire.Reply{Epoch: "e"}) == nil {
		t.Error("a reply without results is a success")
	}
}

func TestCloseEndsCallsUnderWay(t *testing.T) {
	l, node := newLedger(t)
	link := join(t, node)
	go func() {
		<-l.calls
		link.Close()
	}()
	if _, err := link.Submit(t.Context(), gap("a")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
