package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"chunkline/deploy/testing/bench/internal/report"
)

const (
	titleScaling = "One file, 20 MB/s for each worker"

	linkRate = 20e6
	// A worker gets whole partitions. Of the usual 12, eight workers would get one or two each,
	// and could be no more than six times as fast as one.
	scalingPartitions = 24
	scalingStripes    = 4 * scalingPartitions
)

// measureScaling shows whether workers add their bandwidth.
func measureScaling(ctx context.Context, s *site) error {
	counts := []int{1, 4, 8}
	for run := range s.runs {
		var rates [9]float64
		for i := range counts {
			workers := counts[(i+run)%len(counts)]
			if err := s.round(ctx, run, scalingPartitions, func(ctx context.Context, r *round) error {
				cost, err := r.share(ctx, workers)
				rates[workers] = cost.Rate()
				return err
			}); err != nil {
				return err
			}
		}
		s.sheet.Read(ratio("One file, each link capped: 4 workers against one", report.AtLeast, 3.6), rates[4]/rates[1])
		s.sheet.Read(ratio("8 workers against one", report.AtLeast, 6.8), rates[8]/rates[1])
	}
	return nil
}

// share has workers drain one file. They form their group first, and stand still while the
// topic fills, which their sessions must outlast.
func (r *round) share(ctx context.Context, workers int) (cost report.Cost, err error) {
	for range workers {
		l, err := newLink(ctx, strings.TrimPrefix(r.store.Endpoint, "http://"), linkRate)
		if err != nil {
			return cost, err
		}
		defer l.close()
		if _, err := r.AddWorker("--s3-endpoint", "http://"+l.Addr().String(), "--session-timeout", "1m"); err != nil {
			return cost, err
		}
	}
	err = r.AwaitWorkers(ctx, workers)
	for _, w := range r.Workers() {
		err = errors.Join(err, w.Freeze())
	}
	files := newFiles(1, scalingStripes*stripeSize, chunkSize)
	if err := errors.Join(err, r.fill(ctx, scalingPartitions, files)); err != nil {
		return cost, err
	}
	name := fmt.Sprintf("%s: chunkline × %d", titleScaling, workers)
	cost, err = r.trial(ctx, name, withCoordinators, files[0].Size, func(*meter) (err error) {
		for _, w := range r.Workers() {
			err = errors.Join(err, w.Thaw())
		}
		return errors.Join(err, r.awaitPublished(ctx, 1))
	})
	return cost, errors.Join(err, r.check(ctx, r.Bucket, "", files))
}
