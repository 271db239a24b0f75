package source

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"chunkline/source/internal/receipt"
	"chunkline/source/internal/transfer"
)

// Receipts says where a sender learns what became of its files.
type Receipts struct {
	// EventsTopic is the pipelines' topic for events, by default Topic with ".events".
	EventsTopic string
	// ReplyTo is a topic that gets a copy of this sender's events, and is read in
	// place of EventsTopic. Its name must begin with that one's and a dot.
	ReplyTo string
	// WaitFor names the consumer groups that must all answer for a file. It counts as published if at least one
	// has published it and the filters of the others leave it out. If WaitFor is empty, the first group to publish
	// or fail the file counts.
	WaitFor []string

	// PrepareTopic is called with a topic for receipts before it is used. It is
	// the place to create it: a missing reply topic loses its events.
	PrepareTopic func(ctx context.Context, topic string) error
	// OnReceipt is called for each file that was published, or else with Err set.
	// No call overlaps another, or one of OnResult.
	OnReceipt func(Result)
}

func (r *Receipts) complete(topic string) error {
	r.EventsTopic = cmp.Or(r.EventsTopic, topic+".events")
	switch {
	case r.EventsTopic == topic:
		return &ConfigError{"events-topic", fmt.Errorf("%s is also the topic to send to", topic)}
	case r.ReplyTo == "":
	case !topicName.MatchString(r.ReplyTo):
		return badTopic("reply-to", r.ReplyTo)
	case !strings.HasPrefix(r.ReplyTo, r.EventsTopic+"."):
		return &ConfigError{"reply-to", fmt.Errorf("must begin with the events topic's name and a dot, as in %s.%s", r.EventsTopic, r.ReplyTo)}
	}
	if r.EventsTopic != topic+".events" && !topicName.MatchString(r.EventsTopic) {
		return badTopic("events-topic", r.EventsTopic)
	}
	return nil
}

func badTopic(setting, name string) error {
	return &ConfigError{setting, fmt.Errorf("%q is not 1 to 249 of A-Z, a-z, 0-9, '.', '_' and '-'", name)}
}

func (r *Receipts) prepare(ctx context.Context, topic string) error {
	if r.PrepareTopic == nil {
		return nil
	}
	return r.PrepareTopic(ctx, topic)
}

// listen starts reading receipts. It must return before the first chunk is sent, so that no receipt is missed.
func (c *Config) listen(ctx context.Context) (*receipt.Listener, error) {
	if err := c.prepare(ctx, c.receiptsTopic()); err != nil {
		return nil, err
	}
	return c.startListener(ctx, nil)
}

func (c *Config) startListener(ctx context.Context, prepared <-chan struct{}) (*receipt.Listener, error) {
	return receipt.Listen(ctx, receipt.Config{Kafka: c.Kafka, Topic: c.receiptsTopic(), KeyID: c.signerID(), Log: c.Log, Prepared: prepared})
}

func (r *Receipts) receiptsTopic() string { return cmp.Or(r.ReplyTo, r.EventsTopic) }

// connectAndListen runs connect and listen in parallel, since on a long link each takes several round trips.
// PrepareTopic and Prepare are still called one after the other. On any error it calls fail, which must end ctx.
func (c *Config) connectAndListen(ctx context.Context, fail context.CancelCauseFunc, settings transfer.Config) (*transfer.Session, *receipt.Listener, error) {
	prepared := make(chan struct{})
	var listener *receipt.Listener
	var listening sync.WaitGroup
	listening.Go(func() {
		var err error
		if listener, err = c.startListener(ctx, prepared); err != nil {
			fail(err)
		}
	})
	var session *transfer.Session
	err := c.prepare(ctx, c.receiptsTopic())
	if err == nil {
		close(prepared)
		session, err = c.connect(ctx, settings)
	}
	if err != nil {
		fail(err)
	}
	listening.Wait()
	switch {
	case session != nil && listener != nil:
		return session, listener, nil
	case session != nil:
		_ = session.Close() // it has no file
	case listener != nil:
		listener.Close()
	}
	return nil, nil, context.Cause(ctx)
}
