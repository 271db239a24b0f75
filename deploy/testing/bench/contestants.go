package main

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"strings"

	"chunkline/deploy/testing/bench/internal/report"
)

// The best of the settings that the measure "settings" tries.
const (
	s5cmdLarge  = "cp --concurrency 2 --part-size 64"
	s5cmdSmall  = "--numworkers 32 cp"
	rcloneLarge = "--multi-thread-streams 0 --s3-upload-cutoff 5G"
	rcloneSmall = "--transfers 64"

	// rcloneLean spares rclone every request and every pass over the data that it can do without.
	rcloneLean = "--no-check-dest --s3-no-check-bucket --s3-no-head --s3-disable-checksum --ignore-checksum --s3-use-unsigned-payload=true"
)

// direct has a program deliver files into a new bucket, and checks them.
func (r *round) direct(ctx context.Context, name string, uses party, files []*file, run func(m *meter, bucket string) error) (report.Cost, error) {
	bucket := strings.ToLower(rand.Text())
	if err := r.store.CreateBucket(ctx, bucket); err != nil {
		return report.Cost{}, err
	}
	cost, err := r.trial(ctx, name, uses, totalSize(files), func(m *meter) error { return run(m, bucket) })
	if err != nil {
		return cost, err
	}
	return cost, r.check(ctx, bucket, "", files)
}

func (r *round) copyWithS5cmd(ctx context.Context, name string, from folder, settings string) (report.Cost, error) {
	if err := from.warm(); err != nil {
		return report.Cost{}, err
	}
	return r.direct(ctx, name, storeOnly, from.files, func(m *meter, bucket string) error {
		return r.runS5cmd(m, settings, from.dir+"/", "s3://"+bucket+"/")
	})
}

func (r *round) runS5cmd(m *meter, settings, from, to string) error {
	args := slices.Concat([]string{"--endpoint-url", r.store.Endpoint, "--log", "error"}, strings.Fields(settings), []string{from, to})
	process, err := r.spawn("s5cmd", r.s5cmd, r.env(), args...)
	return m.finish("s5cmd", process, err)
}

func (r *round) copyWithRclone(ctx context.Context, name string, from folder, settings string) (report.Cost, error) {
	if err := from.warm(); err != nil {
		return report.Cost{}, err
	}
	return r.direct(ctx, name, storeOnly, from.files, func(m *meter, bucket string) error {
		return r.runRclone(m, settings, "copy", from.dir, ":s3:"+bucket)
	})
}

func (r *round) runRclone(m *meter, settings, command, from, to string) error {
	args := slices.Concat([]string{command, from, to, "--config", "", "--s3-provider", "Minio", "--s3-endpoint", r.store.Endpoint},
		strings.Fields(rcloneLean), strings.Fields(settings))
	env := []string{"RCLONE_S3_ACCESS_KEY_ID=" + r.store.AccessKey, "RCLONE_S3_SECRET_ACCESS_KEY=" + r.store.SecretKey}
	process, err := r.spawn("rclone", r.rclone, env, args...)
	return m.finish("rclone", process, err)
}

// pipe has the bare pipe drain a topic that holds just these files, as "pipe" or as "checked".
func (r *round) pipe(ctx context.Context, name, mode, topic string, files []*file) (report.Cost, error) {
	if err := r.warmTopic(topic); err != nil {
		return report.Cost{}, err
	}
	return r.direct(ctx, name, withKafka, files, func(m *meter, bucket string) error {
		process, err := r.Spawn("pipe", r.bare, r.env(), mode, topic, bucket, strconv.Itoa(len(files)))
		return m.finish("pipe", process, err)
	})
}

// producerAndPipe runs the bare producer and the bare pipe side by side, on a topic of their own.
func (r *round) producerAndPipe(ctx context.Context, name string, from folder) (report.Cost, error) {
	topic := r.Topic + "-bare"
	if err := errors.Join(r.CreateTopic(ctx, topic, defaultPartitions), from.warm()); err != nil {
		return report.Cost{}, err
	}
	args := []string{"produce", topic, from.dir}
	for _, f := range from.files {
		args = append(args, f.Path)
	}
	cost, err := r.direct(ctx, name, withKafka, from.files, func(m *meter, bucket string) error {
		pipe, err := r.Spawn("pipe", r.bare, r.env(), "pipe", topic, bucket, strconv.Itoa(len(from.files)))
		if err != nil {
			return err
		}
		m.watch("pipe", pipe)
		producer, err := r.Spawn("producer", r.bare, r.env(), args...)
		if err := m.finish("sender", producer, err); err != nil {
			return err
		}
		return pipe.Succeed(ctx)
	})
	_, deleting := r.Admin.DeleteTopic(ctx, topic)
	return cost, errors.Join(err, deleting)
}

// drain starts a worker on a topic that holds just these files, and leaves it running. The time
// runs from before the start of its process until the ledger has published them all.
func (r *round) drain(ctx context.Context, name string, files []*file, flags ...string) (report.Cost, error) {
	cost, err := r.trial(ctx, name, withCoordinators, totalSize(files), func(m *meter) error {
		worker, err := r.AddWorkerUnder(r.wrapper, flags...)
		if err != nil {
			return err
		}
		m.watch("worker", worker.Process)
		return r.awaitPublished(ctx, len(files))
	})
	if err != nil {
		return cost, err
	}
	return cost, r.check(ctx, r.Bucket, "", files)
}

// drainWarm is drain for a trial that is set against another.
func (r *round) drainWarm(ctx context.Context, name string, files []*file) (report.Cost, error) {
	if err := r.warmTopic(r.Topic); err != nil {
		return report.Cost{}, err
	}
	return r.drain(ctx, name, files)
}
