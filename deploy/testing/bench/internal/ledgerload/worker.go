package ledgerload

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
)

// These are as in the worker's engine.
const (
	claimSize      = 8
	firstDelay     = 100 * time.Millisecond
	maxDelay       = time.Second
	beatInterval   = time.Second
	commitInterval = 500 * time.Millisecond
)

// worker makes the calls of a worker that reads one partition of small files.
type worker struct {
	*load
	name      string
	partition int32
	client    *api.Client
	link      *api.Link
	epoch     string

	requests atomic.Uint64
	offset   atomic.Int64
	// resumed is when the worker first published a file whose lease it confirmed after lost was set.
	lost    atomic.Bool
	resumed atomic.Pointer[time.Time]

	mu     sync.Mutex
	leases map[uint64]bool
}

func join(l *load, urls []string, number int) (_ *worker, err error) {
	w := &worker{load: l, name: fmt.Sprintf("worker-host-%02d-5f3a9c1e", number), partition: int32(number), leases: map[uint64]bool{}}
	if w.client, err = api.NewClient(urls); err != nil {
		return nil, err
	}
	var terms *wire.Terms
	w.link, terms, err = w.client.Join(l.ctx, w.name, &wire.Pipeline{
		Topics: []string{topic}, Group: "chunkline", Staging: "s3://files/.chunkline", Dest: "s3://files", EventsTopic: topic + ".events",
	})
	if err != nil {
		w.client.Close()
		return nil, fmt.Errorf("join: %w", err)
	}
	w.epoch = terms.Epoch
	return w, nil
}

// submit sends op until the ledger answers.
func (w *worker) submit(op *wire.Op) (*wire.Result, error) {
	for delay := firstDelay; ; delay = min(2*delay, maxDelay) {
		result, err := w.link.Submit(w.ctx, op)
		if _, refused := errors.AsType[*wire.Refusal](err); err == nil || refused || errors.Is(err, wire.ErrNewEpoch) {
			return result, err
		}
		if err := w.sleep(delay); err != nil {
			return nil, err
		}
	}
}

// publish takes the nth file through its lease. The write itself takes no time.
func (w *worker) publish(n int64) error {
	r := report(n, w.partition, w.offset.Add(1)-1)
	result, err := w.submit(&wire.Op{Kind: &wire.Op_Whole{Whole: &wire.Whole{Report: r, Request: w.requests.Add(1)}}})
	if err != nil || len(result.Tasks) != 1 {
		return errors.Join(fmt.Errorf("%s got no lease: %v", path(n), result), err)
	}
	token, lost := result.Tasks[0].Token, w.lost.Load()
	defer w.hold(token)()
	if result, err = w.submit(&wire.Op{Kind: &wire.Op_Confirm{Confirm: &wire.Confirm{Token: token}}}); !result.GetConfirmed() {
		return errors.Join(fmt.Errorf("the lease of %s was not confirmed", path(n)), err)
	}
	result, err = w.submit(&wire.Op{Kind: &wire.Op_Finish{Finish: &wire.Finish{
		Token: token, Key: r.File.Key, Outcome: &wire.Finish_Written{Written: &wire.Written{}},
	}}})
	if err != nil || result.Views[0].Verdict != wire.View_VERDICT_ENDED {
		return errors.Join(fmt.Errorf("%s did not end: %v", path(n), result), err)
	}
	w.published.Add(1)
	if lost {
		w.resumed.CompareAndSwap(nil, new(time.Now()))
	}
	return nil
}

// hold has heartbeats name a lease until it is released.
func (w *worker) hold(token uint64) (release func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.leases[token] = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.leases, token)
	}
}

func (w *worker) claimTasks() error     { return w.claim(false) }
func (w *worker) claimRefetches() error { return w.claim(true) }

func (w *worker) claim(restore bool) error {
	for {
		result, err := w.submit(&wire.Op{Kind: &wire.Op_Claim{Claim: &wire.Claim{Request: w.requests.Add(1), Most: claimSize, Restore: restore}}})
		if err != nil {
			return err
		}
		for _, task := range result.Tasks {
			w.background.Go(func() {
				if err := w.perform(task); err != nil {
					w.fail(err)
				}
			})
		}
	}
}

func (w *worker) perform(task *wire.Task) error {
	if task.Kind != wire.Task_KIND_NOTIFY && task.Kind != wire.Task_KIND_SWEEP {
		return fmt.Errorf("no small file should need this task: %v", task)
	}
	defer w.hold(task.Token)()
	_, err := w.submit(&wire.Op{Kind: &wire.Op_Finish{Finish: &wire.Finish{Token: task.Token, Outcome: &wire.Finish_Done{Done: &wire.Done{}}}}})
	w.events.Add(int64(len(task.Events)))
	return err
}

func (w *worker) heartbeat() error {
	for {
		w.mu.Lock()
		tokens := slices.Collect(maps.Keys(w.leases))
		w.mu.Unlock()
		_, _ = w.link.Heartbeat(w.ctx, &wire.Beat{ // a lease that is lost shows in its file's calls
			Epoch: w.epoch, Worker: w.name, Tokens: tokens, Partitions: workers, Bytes: w.offset.Load() * fileSize,
			Readings: []*wire.Beat_Reading{{Topic: topic, Partition: w.partition}},
		})
		if err := w.sleep(beatInterval); err != nil {
			return err
		}
	}
}

func (w *worker) commitOffsets() error {
	for told := int64(0); ; {
		if err := w.sleep(commitInterval); err != nil {
			return err
		}
		if offset := w.offset.Load(); offset > told {
			told = offset
			offsets := []*wire.Committed_Offset{{Partition: &wire.Partition{Topic: topic, Number: w.partition}, Offset: offset}}
			if _, err := w.submit(&wire.Op{Kind: &wire.Op_Committed{Committed: &wire.Committed{Offsets: offsets}}}); err != nil {
				return err
			}
		}
	}
}
