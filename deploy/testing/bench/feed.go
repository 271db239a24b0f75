package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/rig"
)

// feeder stands in for senders where a measure needs records in a certain order, or more of them
// than are worth keeping on disk. Like them it gives each stripe to the next partition.
type feeder struct {
	client     *kgo.Client
	outcome    *kgo.FirstErrPromise
	partitions int32
	free       chan []byte
}

func (r *round) newFeeder(partitions int32, options ...kgo.Opt) (*feeder, error) {
	const buffers, batchLimit = 64, 1_048_588
	client, err := r.KafkaClient(append(options, kgo.ProducerBatchMaxBytes(batchLimit), kgo.ProducerLinger(0))...)
	if err != nil {
		return nil, err
	}
	f := &feeder{client: client, outcome: kgo.AbortingFirstErrPromise(client), partitions: partitions, free: make(chan []byte, buffers)}
	for range buffers {
		f.free <- make([]byte, chunkSize)
	}
	return f, nil
}

func (f *feeder) close() { f.client.Close() }

// send produces a file's next chunk. Its first stripe goes to partition lane.
func (f *feeder) send(ctx context.Context, file *file, lane int) {
	buffer := <-f.free
	r := file.next(buffer)
	promise := f.outcome.Promise()
	f.client.Produce(ctx, rig.Record(int32(int64(lane)+r.Index/r.Stripe)%f.partitions, r), func(record *kgo.Record, err error) {
		f.free <- buffer
		promise(record, err)
	})
}

// flush returns once Kafka has all that was sent.
func (f *feeder) flush() error { return f.outcome.Err() }

// interleave sends files of one size as if each had a sender of its own: a chunk of each in turn.
func (f *feeder) interleave(ctx context.Context, files []*file) error {
	for !files[0].done() && ctx.Err() == nil {
		for lane, file := range files {
			f.send(ctx, file, lane)
		}
	}
	return f.flush()
}

// fill is interleave with a feeder of its own.
func (r *round) fill(ctx context.Context, partitions int32, files []*file, options ...kgo.Opt) error {
	f, err := r.newFeeder(partitions, options...)
	if err != nil {
		return err
	}
	defer f.close()
	return f.interleave(ctx, files)
}
