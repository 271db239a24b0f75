package main

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"

	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/deploy/testing/bench/internal/wan"
)

const (
	titleDelta = "1% of 1 GiB changed, at 100 ms"

	fewBytes      = 16
	fewBytesLimit = 3 // MiB into Kafka
)

// measureDelta changes a delivered file again and again, and sends it over a long path each time.
func measureDelta(ctx context.Context, s *site) error {
	from, err := s.newFolder(1, s.scaled(gib))
	if err != nil {
		return err
	}
	size := from.files[0].Size
	return s.round(ctx, 0, defaultPartitions, func(ctx context.Context, r *round) (err error) {
		if err := r.startWorker(ctx); err != nil {
			return err
		}
		if err := r.Send(ctx, "--delta", "--source", "bench", "--state-dir", r.deltaState(), from.dir); err != nil {
			return err
		}
		p, err := wan.Open(path(100, 0))
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, p.Close()) }()
		r.wrapper = p.Enter()

		err = r.repeat(func() error {
			if err := from.overwrite(r.stretch(size), size/100); err != nil {
				return err
			}
			return r.deltaAndRclone(ctx, from)
		})
		if err != nil {
			return err
		}
		if err := r.sendFewBytes(ctx, "16 bytes changed in 1 GiB", from, size/3); err != nil {
			return err
		}
		return r.sendFewBytes(ctx, "16 bytes appended to 1 GiB", from, size)
	})
}

// stretch returns where this run changes 1% of a file. Each run has a place of its own, which starts within a chunk.
func (r *round) stretch(size int64) int64 { return size/int64(r.runs+1)*int64(r.number+1) - size/100 }

func (r *round) deltaState() string { return filepath.Join(r.Dir, "delta-state") }

func (r *round) deltaAndRclone(ctx context.Context, from folder) error {
	var sent, rclone report.Cost
	var produced int64
	err := r.alternate(func() (err error) {
		sent, produced, err = r.sendDelta(ctx, titleDelta+": chunkline", from)
		return err
	}, func() (err error) {
		rclone, err = r.copyWithRclone(ctx, titleDelta+": rclone", from, rcloneFar)
		return err
	})
	r.sheet.Read(ratio(titleDelta+", against rclone", report.AtLeast, 5.9), sent.Rate()/rclone.Rate())
	r.sheet.Read(report.Target{What: "What that puts into Kafka", Unit: " MiB"}, float64(produced)/mib)
	return err
}

func (r *round) sendFewBytes(ctx context.Context, what string, from folder, offset int64) error {
	if err := from.overwrite(offset, fewBytes); err != nil {
		return err
	}
	_, produced, err := r.sendDelta(ctx, what, from)
	r.sheet.Read(most("Put into Kafka for "+what, fewBytesLimit, " MiB"), float64(produced)/mib)
	return err
}

// sendDelta times a sender from before its start until it has its receipt and has ended.
// It checks the object, and tells by how much the broker's log has grown.
func (r *round) sendDelta(ctx context.Context, name string, from folder) (cost report.Cost, produced int64, err error) {
	before, err := r.topicSize(r.Topic)
	if err = errors.Join(err, from.warm()); err != nil {
		return cost, 0, err
	}
	cost, err = r.trial(ctx, name, withCoordinators, totalSize(from.files), func(m *meter) error {
		sender, err := r.spawn("sender", r.chunkline, r.env(), "send", "--topic", r.Topic, "--delta", "--source", "bench", "--state-dir", r.deltaState(), from.dir)
		return m.finish("sender", sender, err)
	})
	if err != nil {
		return cost, 0, err
	}
	after, err := r.topicSize(r.Topic)
	return cost, after - before, errors.Join(err, r.check(ctx, r.Bucket, "", from.files))
}

// overwrite puts random bytes into a folder's one file, or after its end, and takes its checksum anew.
func (f folder) overwrite(offset, length int64) (err error) {
	file := f.files[0]
	name := filepath.Join(f.dir, file.Path)
	if err := overwrite(name, offset, length); err != nil {
		return err
	}
	file.made, err = sumOf(name)
	file.Size = file.made.Size
	return err
}

func overwrite(name string, offset, length int64) error {
	out, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	data := make([]byte, length)
	rand.Read(data)
	_, err = out.WriteAt(data, offset)
	return errors.Join(err, out.Close())
}
