package kafka

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/kafka"
)

const (
	// replyWait is how long the next events wait for a reply topic that was well before.
	replyWait = time.Second
	// replyTimeout outlasts a leader election.
	replyTimeout = time.Minute
	// These bound the copies that wait, of one topic and of all.
	maxRepliesOfTopic = 5000
	maxReplies        = 20_000
)

var errBacklog = errors.New("too many of its receipts are waiting already")

// replier copies events to the topics that their senders named. Any sender can name
// one, so a topic that is missing or cannot be written must affect no other. It has a
// client of its own for that reason.
type replier struct {
	client *kgo.Client
	log    *slog.Logger
	ctx    context.Context
	cancel func()
	jobs   sync.WaitGroup

	mu      sync.Mutex
	waiting map[string]int // copies, by topic
	total   int
}

func newReplier(options []kgo.Opt, log *slog.Logger) (*replier, error) {
	client, err := newProducer(append([]kgo.Opt{kgo.MaxBufferedRecords(maxReplies)}, options...))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	return &replier{client: client, log: log, ctx: ctx, cancel: cancel, waiting: map[string]int{}}, nil
}

// send normally returns once Kafka has the copies, so that they are sent again if this
// worker dies first. Those of a slow topic go on in the background instead.
func (r *replier) send(ctx context.Context, replies map[string][]*kgo.Record) error {
	var awaited []chan struct{}
	for topic, records := range replies {
		behind, admitted := r.admit(topic, len(records))
		if !admitted {
			r.drop(topic, records, errBacklog)
			continue
		}
		done := make(chan struct{})
		if !behind {
			awaited = append(awaited, done)
		}
		r.jobs.Go(func() {
			defer close(done)
			defer r.release(topic, len(records))
			if err := r.deliver(topic, records); err != nil {
				r.drop(topic, records, err)
			}
		})
	}
	waiting, cancel := context.WithTimeout(ctx, replyWait)
	defer cancel()
	for _, done := range awaited {
		select {
		case <-done:
		case <-waiting.Done():
		}
	}
	return ctx.Err()
}

func (r *replier) admit(topic string, n int) (behind, admitted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.waiting[topic]
	if before+n > maxRepliesOfTopic || r.total+n > maxReplies {
		return true, false
	}
	r.waiting[topic], r.total = before+n, r.total+n
	return before > 0, true
}

func (r *replier) release(topic string, n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting[topic], r.total = r.waiting[topic]-n, r.total-n; r.waiting[topic] == 0 {
		delete(r.waiting, topic)
	}
}

// deliver gives up at once on a topic that is missing or forbidden.
func (r *replier) deliver(name string, records []*kgo.Record) error {
	ctx, cancel := context.WithTimeout(r.ctx, replyTimeout)
	defer cancel()
	return everySecond.Do(ctx, func() error {
		describing, stop := context.WithTimeout(ctx, requestTimeout)
		defer stop()
		topic, err := kafka.DescribeOne(describing, r.client, name)
		if err == nil {
			err = write(ctx, r.client, topic, records)
		}
		if answer, refused := errors.AsType[*kerr.Error](err); refused && (!answer.Retriable || answer == kerr.UnknownTopicOrPartition) {
			return backoff.Permanent(err)
		}
		return err
	})
}

func (r *replier) drop(topic string, records []*kgo.Record, why error) {
	r.log.Warn("receipts were not sent", "topic", topic, "count", len(records), "error", why)
}

func (r *replier) close() {
	r.cancel()
	r.client.Close()
	r.jobs.Wait()
}
