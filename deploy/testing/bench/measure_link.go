package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/deploy/testing/bench/internal/wan"
	"chunkline/deploy/testing/services"
)

const (
	pathRate = 25e6

	// Enough connections for the peers to fill the longest path, and the lossy one.
	s5cmdFar       = "cp --concurrency 16 --part-size 8"
	rcloneFar      = "--multi-thread-streams 0 --s3-upload-cutoff 8M --s3-chunk-size 8M --s3-upload-concurrency 16"
	s5cmdFarSmall  = "--numworkers 256 cp"
	rcloneFarSmall = "--transfers 256"
)

// upload is files that are sent over a path, and the least ratio to the faster direct copy.
type upload struct {
	name, what string
	shape      wan.Shape
	files      func() []*file
	target     float64
}

func path(milliseconds int, loss float64) wan.Shape {
	return wan.Shape{RoundTrip: time.Duration(milliseconds) * time.Millisecond, Rate: pathRate, Loss: loss}
}

func randomFiles(n int, size int64) func() []*file {
	return func() []*file { return newFiles(n, size, chunkSize) }
}

func logFile() []*file {
	files := newFiles(1, 256*mib, chunkSize)
	files[0].random = &logText{now: time.Now()}
	return files
}

var uploads = []upload{
	{"link-20", "256 MiB at 20 ms", path(20, 0), randomFiles(1, 256*mib), 0.85},
	{"link-100", "256 MiB at 100 ms", path(100, 0), randomFiles(1, 256*mib), 0.85},
	{"link-20-gib", "1 GiB at 20 ms", path(20, 0), randomFiles(1, gib), 0.95},
	{"link-100-gib", "1 GiB at 100 ms", path(100, 0), randomFiles(1, gib), 0.95},
	{"link-250", "1 GiB at 250 ms", path(250, 0), randomFiles(1, gib), 0.8},
	{"link-loss", "1 GiB at 100 ms with 0.1% loss", path(100, 0.001), randomFiles(1, gib), 0.8},
	{"link-text", "256 MiB of log text at 100 ms", path(100, 0), logFile, 2.5},
}

var smallUpload = upload{"link-small", titleSmall + " at 100 ms", path(100, 0), randomFiles(smallFiles, smallSize), 1}

// linkMeasures run in network namespaces of their own. ONLY=link chooses them all, and smallUpload.
func linkMeasures() (all []measure) {
	for _, u := range uploads {
		all = append(all, measure{u.name, u.measure})
	}
	return append(all, measure{"link-tiny", measureTiny},
		measure{"link-worker", farWorker{"default socket buffers", "", 0.7}.measure},
		measure{"link-worker-tuned", farWorker{"socket buffers of -1", services.SystemSocketBuffers, 0.9}.measure})
}

// farRounds is rounds with the senders and the direct copies at the far end of a path.
func (s *site) farRounds(ctx context.Context, shape wan.Shape, run func(context.Context, *round, *wan.Path) error) error {
	return s.rounds(ctx, defaultPartitions, func(ctx context.Context, r *round) error {
		p, err := wan.Open(shape)
		if err != nil {
			return err
		}
		r.wrapper = p.Enter()
		return errors.Join(run(ctx, r, p), p.Close())
	})
}

func (r *round) startWorker(ctx context.Context) error {
	if _, err := r.AddWorker(); err != nil {
		return err
	}
	return r.AwaitWorkers(ctx, 1)
}

// sendFromFar times a sender from before its start until its files are published.
func (r *round) sendFromFar(ctx context.Context, name string, from folder, flags ...string) (report.Cost, error) {
	if err := errors.Join(r.startWorker(ctx), from.warm()); err != nil {
		return report.Cost{}, err
	}
	cost, err := r.trial(ctx, name, withCoordinators, totalSize(from.files), func(m *meter) error {
		sender, err := r.spawn("sender", r.chunkline, r.env(), slices.Concat([]string{"send", "--topic", r.Topic, from.dir}, flags)...)
		if err := m.finish("sender", sender, err); err != nil || slices.Contains(flags, "--wait") {
			return err
		}
		return r.awaitPublished(ctx, len(from.files))
	})
	return cost, errors.Join(err, r.check(ctx, r.Bucket, "", from.files))
}

func (u upload) measure(ctx context.Context, s *site) error {
	files := u.files()
	from, err := s.writeFolder(files[:max(1, s.scaled(int64(len(files))))])
	if err != nil {
		return err
	}
	s5cmdSettings, rcloneSettings := s5cmdFar, rcloneFar
	if len(from.files) > 1 {
		s5cmdSettings, rcloneSettings = s5cmdFarSmall, rcloneFarSmall
	}
	return s.farRounds(ctx, u.shape, func(ctx context.Context, r *round, _ *wan.Path) error {
		var sent, s5cmd, rclone report.Cost
		err := r.alternate(func() (err error) {
			sent, err = r.sendFromFar(ctx, u.what+": chunkline", from)
			return err
		}, func() (err error) {
			s5cmd, err = r.copyWithS5cmd(ctx, u.what+": s5cmd", from, s5cmdSettings)
			return err
		}, func() (err error) {
			rclone, err = r.copyWithRclone(ctx, u.what+": rclone", from, rcloneSettings)
			return err
		})
		s.sheet.Read(ratio(u.what+", against the faster direct copy", report.AtLeast, u.target), sent.Rate()/max(s5cmd.Rate(), rclone.Rate()))
		s.sheet.Read(most(u.what+": bytes written to the store for each delivered", 1.05, ""), float64(sent.Store.Written)/float64(sent.Bytes))
		return err
	})
}

func measureTiny(ctx context.Context, s *site) error {
	const what = "A tiny file with send --wait at 100 ms"
	from, err := s.newFolder(1, kib)
	if err != nil {
		return err
	}
	return s.farRounds(ctx, path(100, 0), func(ctx context.Context, r *round, _ *wan.Path) error {
		cost, err := r.sendFromFar(ctx, what, from, "--wait")
		s.sheet.Read(most(what, 1.5, " s"), cost.Elapsed.Seconds())
		return err
	})
}

// farWorker is a worker that has its store and its coordinators beside it, and Kafka 100 ms away.
type farWorker struct {
	what, settings string // the broker's
	target         float64
}

func (w farWorker) measure(ctx context.Context, s *site) (err error) {
	what := "A worker 100 ms from a broker with " + w.what
	if w.settings != "" {
		s.kafkaDir = filepath.Join(s.dir, "kafka")
		if s.kafka, err = services.StartApacheKafkaWith(ctx, s.kafkaDir, w.settings); err != nil {
			return err
		}
		defer s.kafka.Kill()
	}
	from, err := s.newFolder(1, gib)
	if err != nil {
		return err
	}
	return s.farRounds(ctx, path(100, 0), func(ctx context.Context, r *round, p *wan.Path) error {
		if err := r.Send(ctx, from.dir); err != nil {
			return err
		}
		// The downloads come first, since from then on the store is beside the far end.
		fastest, err := r.download(ctx, what, from)
		if err != nil {
			return err
		}
		drained, err := r.drainFromFar(ctx, what+": chunkline", p, from.files)
		s.sheet.Read(ratio(what+", against the faster download", report.AtLeast, w.target), drained.Rate()/fastest)
		s.sheet.Read(most(what+": bytes written to the store for each delivered", 1.05, ""), float64(drained.Store.Written)/float64(drained.Bytes))
		return err
	})
}

func (r *round) drainFromFar(ctx context.Context, name string, p *wan.Path, files []*file) (report.Cost, error) {
	beside := []string{r.store.Endpoint}
	for _, c := range r.Coordinators {
		beside = append(beside, c.URL)
	}
	for _, server := range beside {
		address, err := url.Parse(server)
		if err == nil {
			err = p.Bypass(address.Port())
		}
		if err != nil {
			return report.Cost{}, err
		}
	}
	if err := r.warmTopic(r.Topic); err != nil {
		return report.Cost{}, err
	}
	return r.drain(ctx, name, files, "--listen", fmt.Sprint(wan.FarAddress, ":7410"))
}
