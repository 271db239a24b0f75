package main

import (
	"context"
	"errors"
	"os"
	"slices"

	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/deploy/testing/bench/internal/wan"
	"chunkline/deploy/testing/rig"
)

const titleUnrelated = "1 GiB with nothing in common with its base"

// measureDeltaDirectory is measureDelta into a directory, where rsync can do the same.
func measureDeltaDirectory(ctx context.Context, s *site) error {
	const title = titleDelta + ", into a directory"
	return s.receiverRound(ctx, func(ctx context.Context, r *round, receiver *rig.Process) (err error) {
		o, size := r.newOrigin(receiver), s.scaled(gib)
		daemon, err := r.startRsyncd(ctx)
		if err != nil {
			return err
		}
		local, err := o.writeRandom(size)
		if err = errors.Join(err, o.setUp(ctx), daemon.seed(local)); err != nil {
			return err
		}
		p, err := wan.Open(path(100, 0))
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, p.Close()) }()
		r.wrapper = p.Enter()
		return r.repeat(func() error {
			if err := overwrite(local, r.stretch(size), size/100); err != nil {
				return err
			}
			var sent, synced report.Cost
			err := r.alternate(func() (err error) {
				sent, _, err = o.send(ctx, title+": chunkline", "--delta")
				return err
			}, func() (err error) {
				synced, _, err = r.rsync(ctx, title+": rsync", daemon, local)
				return err
			})
			r.sheet.Read(ratio(title+", against rsync", report.AtLeast, 1), sent.Rate()/synced.Rate())
			return err
		})
	})
}

// measureDeltaUnrelated sends new random bytes under one name again and again, with --delta and without.
func measureDeltaUnrelated(ctx context.Context, s *site) error {
	return s.receiverRound(ctx, func(ctx context.Context, r *round, receiver *rig.Process) error {
		withDelta, without, size := r.newOrigin(receiver), r.newOrigin(receiver), s.scaled(gib)
		for _, o := range []*origin{withDelta, without} {
			if _, err := o.writeRandom(size); err != nil {
				return err
			}
			if err := o.setUp(ctx); err != nil {
				return err
			}
		}
		return r.repeat(func() error {
			var delta, plain report.Cost
			turn := func(o *origin, flag string, cost *report.Cost) func() error {
				return func() (err error) {
					if _, err = o.writeRandom(size); err == nil {
						*cost, _, err = o.send(ctx, titleUnrelated+": send "+flag, flag)
					}
					return err
				}
			}
			if err := r.alternate(turn(withDelta, "--delta", &delta), turn(without, "--wait", &plain)); err != nil {
				return err
			}
			r.sheet.Read(ratio(titleUnrelated+", against a plain send", report.AtLeast, 0.8), delta.Rate()/plain.Rate())
			r.sheet.Read(report.Target{What: "The sender's processor time for that, against a plain send's", Unit: "×"}, senderSeconds(delta)/senderSeconds(plain))
			return nil
		})
	})
}

func senderSeconds(cost report.Cost) float64 {
	return cost.Processes[slices.IndexFunc(cost.Processes, func(u report.Use) bool { return u.Name == "sender" })].CPU.Seconds()
}

// writeRandom gives the origin's one file new content.
func (o *origin) writeRandom(size int64) (local string, err error) {
	local = o.local("random.bin")
	return local, errors.Join(os.RemoveAll(local), newFiles(1, size, chunkSize)[0].write(local, make([]byte, chunkSize)))
}
