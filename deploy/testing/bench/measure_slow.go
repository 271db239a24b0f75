package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/bench/internal/report"
)

const (
	titleSlow   = "300 slow senders"
	slowSenders = 300
)

// measureSlow finds the capacity of the way through segments. The topic holds what slow senders
// leave there, a chunk of each in turn, so that no stripe comes together in a worker's memory.
func measureSlow(ctx context.Context, s *site) error {
	return s.rounds(ctx, defaultPartitions, func(ctx context.Context, r *round) error {
		// Two stripes each, so that every merge is a multipart one.
		files := newFiles(slowSenders, stripeSize+chunkSize, chunkSize)
		if err := r.fill(ctx, defaultPartitions, files); err != nil {
			return err
		}
		var piped, drained report.Cost
		err := r.alternate(func() (err error) {
			piped, err = r.capacity(ctx, totalSize(files))
			return err
		}, func() (err error) {
			drained, err = r.drainWarm(ctx, titleSlow+": chunkline, draining 5 GiB", files)
			return err
		})
		if err != nil {
			return err
		}
		segments, err := r.segmentBytes(ctx)
		bytes := float64(drained.Bytes)
		s.sheet.Read(ratio("300 slow senders, against the bare pipe's capacity", report.AtLeast, 0.35), drained.Rate()/piped.Rate())
		s.sheet.Read(report.Target{What: "Their share that went through segments", Unit: "%"}, 100*segments/bytes)
		s.sheet.Read(most("Bytes written for each that they delivered", 2.05, ""), float64(drained.Store.Written)/bytes)
		s.sheet.Read(most("Bytes read for each that they delivered", 1.05, ""), float64(drained.Store.Read)/bytes)
		if err != nil {
			return err
		}
		puts, err := r.trickle(ctx, len(files))
		s.sheet.Read(most("Staging PUTs a second, when they load a worker lightly", 2, ""), puts)
		return err
	})
}

// capacity has the bare pipe drain as many bytes as it likes them, stripe after stripe.
func (r *round) capacity(ctx context.Context, bytes int64) (report.Cost, error) {
	topic, files := r.Topic+"-pipe", newFiles(1, bytes, chunkSize)
	if err := errors.Join(r.CreateTopic(ctx, topic, defaultPartitions), r.fill(ctx, defaultPartitions, files, kgo.DefaultProduceTopic(topic))); err != nil {
		return report.Cost{}, err
	}
	cost, err := r.pipe(ctx, titleSlow+": bare pipe, 5 GiB in stripes", "pipe", topic, files)
	_, deleting := r.Admin.DeleteTopic(ctx, topic)
	return cost, errors.Join(err, deleting)
}

// segmentBytes is how much the worker says that it has staged in segments.
func (r *round) segmentBytes(ctx context.Context) (bytes float64, err error) {
	_, metrics, err := r.Workers()[0].Get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(metrics, `chunkline_worker_staged_bytes_total{way="segment"}`)
	_, err = fmt.Sscan(rest, &bytes)
	return bytes, err
}

// trickle has each sender send a small chunk every six seconds, which is longer than a worker lingers.
// It returns the PUTs a second between the second chunks and the last, when no file is published.
func (r *round) trickle(ctx context.Context, published int) (float64, error) {
	const size, chunks, period = 64 * kib, 4, 6 * time.Second
	feeder, err := r.newFeeder(defaultPartitions)
	if err != nil {
		return 0, err
	}
	defer feeder.close()
	files := newFiles(slowSenders, chunks*size, size)
	ticker := time.NewTicker(period / slowSenders)
	defer ticker.Stop()
	turn := func() {
		for lane, f := range files {
			<-ticker.C
			feeder.send(ctx, f, lane)
		}
	}

	turn()
	began := time.Now()
	before, errBefore := r.traffic(ctx)
	for range chunks - 2 {
		turn()
	}
	after, errAfter := r.traffic(ctx)
	puts := float64(after.Puts-before.Puts) / time.Since(began).Seconds()
	if err := errors.Join(errBefore, errAfter, feeder.interleave(ctx, files), r.awaitPublished(ctx, published+len(files))); err != nil {
		return 0, err
	}
	return puts, r.check(ctx, r.Bucket, "", files)
}
