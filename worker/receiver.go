package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/storage"
	"chunkline/worker/internal/kafka"
	"chunkline/worker/internal/record"
)

// Receiver is the settings of a worker that shares its process with its coordinator, as
// under `chunkline receive`. No other worker may join its cluster or write to its destination.
type Receiver struct {
	// FirstOffset returns where a new ledger begins to read a partition. The group's
	// offsets are ignored, since what they stood for was lost with the earlier ledger.
	FirstOffset func(topic string, partition int32) int64
	// Begin, if set, is called before any record is read, and again until it succeeds or fails
	// permanently. It gets a folder in the destination, which outlasts the ledger.
	Begin func(ctx context.Context, notes storage.Staging) (permanent bool, err error)
	// Snapshots, if set, is called once the destination has been set up, and returns where the mirrors' snapshots are kept.
	Snapshots func() (storage.Snapshots, error)
	// NewDirectory accepts a destination that has replaced the ledger's.
	NewDirectory bool
	// Guest keeps the receiver off the roster.
	Guest bool
	// OnEvent is called, from any goroutine, with each event that Kafka has acknowledged.
	OnEvent func(event.Event)
}

// prepareReceiver does what comes between opening the destination and joining the group.
func (w *Worker) prepareReceiver(ctx context.Context) (err error) {
	if open := w.config.Receiver.Snapshots; open != nil {
		if w.snapshots, err = open(); err != nil {
			return fmt.Errorf("--snapshots: %w", err)
		}
	}
	if begin := w.config.Receiver.Begin; begin != nil {
		if err := w.await(ctx, "the destination", func() (bool, error) { return begin(ctx, w.config.Dest.Staging(chunk.Reserved+"/receiver")) }); err != nil {
			return err
		}
	}
	return w.await(ctx, "the ledger", func() (bool, error) { return false, w.setPipeline(ctx) })
}

// setPipeline makes the ledger's pipeline that of this worker's settings. There is no
// other worker to disagree with them.
func (w *Worker) setPipeline(ctx context.Context) error {
	c := w.config
	status, err := c.Coordinators.Status(ctx)
	switch {
	case err != nil:
		return err
	case status.Leader == "":
		return errors.New("it is not ready yet")
	case status.Pipeline == nil:
		return c.Dest.Reset()
	}
	p := w.pipeline()
	wanted := api.Pipeline{
		Topics: p.Topics, Group: p.Group, Staging: p.Staging, Dest: p.Dest, Guarantee: c.Guarantee, EventsTopic: p.EventsTopic,
		Executors: append([]string{}, p.Executors...), Signatures: p.Signatures(), NewDirectory: c.Receiver.NewDirectory,
	}
	status.Pipeline.Signatures = cmp.Or(status.Pipeline.Signatures, wire.SignaturesOptional)
	if reflect.DeepEqual(wanted, *status.Pipeline) {
		return nil
	}
	c.Log.Warn("the settings have changed; files that were received before are not written again, and work resumes after one lease", "dest_before", status.Pipeline.Dest)
	if status.Pipeline.Signatures == wire.SignaturesRequired && wanted.Signatures != wire.SignaturesRequired {
		c.Log.Warn("signatures were required until now; without --trust, whoever may write to the topic can replace any file")
	}
	_, err = c.Coordinators.SetPipeline(ctx, wanted)
	return err
}

// receiverKafka adds a receiver's start and its report of events to the consumer.
type receiverKafka struct {
	*kafka.Consumer
	*Receiver
}

func (r receiverKafka) firstOffset(p record.Partition) int64 { return r.FirstOffset(p.Topic, p.Number) }

// Notify implements tasks.Kafka.
func (r receiverKafka) Notify(ctx context.Context, events []*wire.Event) error {
	if err := r.Consumer.Notify(ctx, events); err != nil {
		return err
	}
	for _, n := range events {
		if e, err := event.Decode(n.Body); err == nil {
			r.OnEvent(e)
		}
	}
	return nil
}
