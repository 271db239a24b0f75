package main

import "context"

// measureSettings finds the other tools' best settings. It runs only when asked for.
func measureSettings(ctx context.Context, s *site) error {
	large, err := s.newFolder(largeFiles, largeSize/2)
	if err != nil {
		return err
	}
	small, err := s.newFolder(smallFiles/4, smallSize)
	if err != nil {
		return err
	}
	for _, c := range []struct {
		kind          string
		from          folder
		s5cmd, rclone []string
	}{{
		"Large files", large,
		[]string{"cp", "cp --concurrency 1 --part-size 16", "cp --concurrency 2 --part-size 64", "cp --concurrency 1 --part-size 512"},
		[]string{"", "--s3-upload-concurrency 2 --s3-chunk-size 64M", "--multi-thread-streams 0 --s3-upload-cutoff 5G"},
	}, {
		"Small files", small,
		[]string{"cp", "--numworkers 8 cp", "--numworkers 32 cp"},
		[]string{"", "--transfers 16", "--transfers 64"},
	}} {
		err := s.rounds(ctx, 1, func(ctx context.Context, r *round) error {
			var turns []func() error
			for _, settings := range c.s5cmd {
				turns = append(turns, func() error {
					_, err := r.copyWithS5cmd(ctx, c.kind+": s5cmd "+settings, c.from, settings)
					return err
				})
			}
			for _, settings := range c.rclone {
				turns = append(turns, func() error {
					_, err := r.copyWithRclone(ctx, c.kind+": rclone "+settings, c.from, settings)
					return err
				})
			}
			return r.alternate(turns...)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
