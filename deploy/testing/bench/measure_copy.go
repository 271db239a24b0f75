package main

import (
	"context"
	"errors"

	"chunkline/deploy/testing/bench/internal/report"
)

const (
	titleLarge = "4 files of 512 MiB"
	titleSmall = "20,000 files of 4 KiB"
	whatDrain  = "Draining " + titleLarge + ", against s5cmd"

	largeFiles, largeSize = 4, 512 * mib
	smallFiles, smallSize = 20_000, 4 * kib
)

func ratio(what string, bound report.Bound, limit float64) report.Target {
	return report.Target{What: what, Unit: "×", Bound: bound, Limit: limit}
}

func most(what string, limit float64, unit string) report.Target {
	return report.Target{What: what, Unit: unit, Bound: report.AtMost, Limit: limit}
}

// measureLarge sets chunkline against the bare pipe and the direct copies.
func measureLarge(ctx context.Context, s *site) error {
	from, err := s.newFolder(largeFiles, largeSize)
	if err != nil {
		return err
	}
	return s.rounds(ctx, defaultPartitions, func(ctx context.Context, r *round) error {
		var drained, piped, checked, whole, bare, s5cmd, rclone report.Cost
		if err := r.Send(ctx, from.dir); err != nil {
			return err
		}
		err := r.alternate(func() (err error) {
			// The pipe reads the topic from its start, so these come before more is sent.
			err = r.alternate(func() (err error) {
				piped, err = r.pipe(ctx, titleLarge+": bare pipe, draining", "pipe", r.Topic, from.files)
				return err
			}, func() (err error) {
				checked, err = r.pipe(ctx, titleLarge+": bare pipe with the store's check", "checked", r.Topic, from.files)
				return err
			}, func() (err error) {
				drained, err = r.drainWarm(ctx, titleLarge+": chunkline, draining", from.files)
				return err
			})
			if err == nil {
				whole, err = r.diskToObject(ctx, from)
			}
			return err
		}, func() (err error) {
			bare, err = r.producerAndPipe(ctx, titleLarge+": bare pipe, disk to object", from)
			return err
		}, func() (err error) {
			s5cmd, err = r.copyWithS5cmd(ctx, titleLarge+": s5cmd", from, s5cmdLarge)
			return err
		}, func() (err error) {
			rclone, err = r.copyWithRclone(ctx, titleLarge+": rclone", from, rcloneLarge)
			return err
		})
		s.sheet.Read(ratio("Draining 4 files of 512 MiB, against the bare pipe with the store's check", report.AtLeast, 0.95), drained.Rate()/checked.Rate())
		s.sheet.Read(report.Target{What: "Draining them, against the bare pipe without it", Unit: "×"}, drained.Rate()/piped.Rate())
		s.sheet.Read(ratio("Disk to object, against the bare producer and pipe", report.AtLeast, 0.95), whole.Rate()/bare.Rate())
		s.sheet.Read(report.Target{What: "Disk to object, against s5cmd", Unit: "×"}, whole.Rate()/s5cmd.Rate())
		s.sheet.Read(report.Target{What: "Disk to object, against rclone", Unit: "×"}, whole.Rate()/rclone.Rate())
		s.sheet.Read(report.Target{What: "Those two themselves, against s5cmd", Unit: "×"}, bare.Rate()/s5cmd.Rate())
		s.sheet.Read(most("Bytes written to the store for each delivered", 1.02, ""), float64(whole.Store.Written)/float64(whole.Bytes))
		s.sheet.Read(most("Requests that read an object", 0, ""), float64(whole.Store.Gets))
		s.sheet.Read(most("Requests for each GiB", 80, ""), float64(whole.Store.Requests)/float64(whole.Bytes)*gib)
		return err
	})
}

// measureDrain has the two trials of measureLarge that matter most, so that they can be run often.
func measureDrain(ctx context.Context, s *site) error {
	from, err := s.newFolder(largeFiles, s.scaled(largeSize))
	if err != nil {
		return err
	}
	return s.rounds(ctx, defaultPartitions, func(ctx context.Context, r *round) error {
		var drained, s5cmd report.Cost
		if err := r.Send(ctx, from.dir); err != nil {
			return err
		}
		err := r.alternate(func() (err error) {
			drained, err = r.drainWarm(ctx, titleLarge+": chunkline, draining", from.files)
			return err
		}, func() (err error) {
			s5cmd, err = r.copyWithS5cmd(ctx, titleLarge+": s5cmd", from, s5cmdLarge)
			return err
		})
		s.sheet.Read(ratio(whatDrain, report.AtLeast, 1.1), drained.Rate()/s5cmd.Rate())
		return err
	})
}

// diskToObject sends a folder that was delivered once already to new paths, past the running worker.
func (r *round) diskToObject(ctx context.Context, from folder) (report.Cost, error) {
	if err := from.warm(); err != nil {
		return report.Cost{}, err
	}
	cost, err := r.trial(ctx, titleLarge+": chunkline, disk to object", withCoordinators, totalSize(from.files), func(m *meter) error {
		sender, err := r.StartSender("again", "send", "--prefix", "again/", from.dir)
		if err := m.finish("sender", sender, err); err != nil {
			return err
		}
		return r.awaitPublished(ctx, 2*len(from.files))
	})
	return cost, errors.Join(err, r.check(ctx, r.Bucket, "again/", from.files))
}

// measureSmall is where the cost of a file shows, rather than that of a byte.
func measureSmall(ctx context.Context, s *site) error {
	from, err := s.newFolder(smallFiles, smallSize)
	if err != nil {
		return err
	}
	return s.rounds(ctx, defaultPartitions, func(ctx context.Context, r *round) error {
		var drained, s5cmd report.Cost
		if err := r.Send(ctx, from.dir); err != nil {
			return err
		}
		err := r.alternate(func() (err error) {
			drained, err = r.drainWarm(ctx, titleSmall+": chunkline, draining", from.files)
			return err
		}, func() (err error) {
			s5cmd, err = r.copyWithS5cmd(ctx, titleSmall+": s5cmd", from, s5cmdSmall)
			return err
		}, func() error {
			_, err := r.copyWithRclone(ctx, titleSmall+": rclone", from, rcloneSmall)
			return err
		})
		s.sheet.Read(ratio("Draining 20,000 files of 4 KiB, against s5cmd", report.AtLeast, 0.8), drained.Rate()/s5cmd.Rate())
		s.sheet.Read(most("Requests for each of those files", 1.1, ""), float64(drained.Store.Requests)/smallFiles)
		return err
	})
}
