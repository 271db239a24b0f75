package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/deploy/testing/bench/internal/wan"
)

const (
	titleTree      = "Go's source at 100 ms"
	titleTreeLocal = "Go's source on one machine"
	titleTreeSites = "Go's source to three sites at 100 ms"
	titleMirror    = "A mirror of 100,000 files of which 10 changed, at 100 ms"

	againstRsync = ", against rsync -az and a sync"
)

// overLongLink runs the senders and rsync at the far end of the long link.
func (r *round) overLongLink(run func() error) error {
	p, err := wan.Open(path(100, 0))
	if err != nil {
		return err
	}
	r.wrapper = p.Enter()
	err = run()
	r.wrapper = nil
	return errors.Join(err, p.Close())
}

// treeRounds calls run with Go's source once for each run, with new topics and new sites.
func (s *site) treeRounds(ctx context.Context, sites int, run func(ctx context.Context, r *round, from tree, to []treeSite) error) error {
	from, err := s.goSource(ctx)
	for number := 0; number < s.runs && err == nil; number++ {
		err = s.kafkaRound(ctx, func(ctx context.Context, r *round) error {
			r.number = number
			to, err := r.startSites(ctx, sites)
			if err != nil {
				return err
			}
			return run(ctx, r, from, to)
		})
	}
	return err
}

// sendAndCheck is sendTree for a tree that is in the page cache, and is compared afterwards.
func (r *round) sendAndCheck(ctx context.Context, name string, from tree, to []treeSite) (cost report.Cost, err error) {
	if err = from.warm(); err == nil {
		cost, err = r.sendTree(ctx, name, from, to)
	}
	for _, s := range to {
		if err == nil {
			err = from.checkCopy(s.dir)
		}
	}
	return cost, err
}

// farTree sends Go's source over the long link to some sites, and rsync does to as many directories of a daemon there.
type farTree struct {
	title  string
	sites  int
	target float64
}

func (t farTree) measure(ctx context.Context, s *site) error {
	return s.treeRounds(ctx, t.sites, func(ctx context.Context, r *round, from tree, to []treeSite) error {
		dir, err := r.lasting()
		if err != nil {
			return err
		}
		daemon, err := r.startRsyncdIn(ctx, dir)
		if err != nil {
			return err
		}
		var urls []string
		for _, s := range to {
			urls = append(urls, daemon.url+s.group)
		}
		return r.overLongLink(func() error {
			var sent, synced report.Cost
			err := r.alternate(func() (err error) {
				sent, err = r.sendAndCheck(ctx, t.title+": chunkline", from, to)
				return err
			}, func() (err error) {
				if err = from.warm(); err == nil {
					synced, err = r.rsyncTree(ctx, t.title+": rsync -az and a sync", from, urls, "-az")
				}
				for _, s := range to {
					err = errors.Join(err, from.checkCopy(filepath.Join(dir, s.group)))
				}
				return err
			})
			r.sheet.Read(ratio(t.title+againstRsync, report.AtLeast, t.target), sent.Rate()/synced.Rate())
			return err
		})
	})
}

// measureTreeLocal has rsync copy from directory to directory, with compression and without.
func measureTreeLocal(ctx context.Context, s *site) error {
	return s.treeRounds(ctx, 1, func(ctx context.Context, r *round, from tree, to []treeSite) error {
		var sent, compressed, plain report.Cost
		rsync := func(flags string, cost *report.Cost) func() error {
			return func() error {
				dir, err := r.lasting()
				if err = errors.Join(err, from.warm()); err == nil {
					*cost, err = r.rsyncTree(ctx, titleTreeLocal+": rsync "+flags+" and a sync", from, []string{dir}, flags)
				}
				return errors.Join(err, from.checkCopy(dir))
			}
		}
		err := r.alternate(func() (err error) {
			sent, err = r.sendAndCheck(ctx, titleTreeLocal+": chunkline", from, to)
			return err
		}, rsync("-az", &compressed), rsync("-a", &plain))
		r.sheet.Read(ratio(titleTreeLocal+againstRsync, report.AtLeast, 0.4), sent.Rate()/compressed.Rate())
		r.sheet.Read(report.Target{What: "The same, against rsync -a and a sync", Unit: "×"}, sent.Rate()/plain.Rate())
		return err
	})
}

// rsyncListings are rsync's two ways to send its list of files: a part at a time, which is the default, and all at once.
// Each has a copy of its own, and the faster counts.
var rsyncListings = []string{"inc-recursive", "no-inc-recursive"}

// measureMirror changes ten other files in each run. The first copies are made without the link.
func measureMirror(ctx context.Context, s *site) error {
	const changed = 10
	n, flags := int(s.scaled(100_000)), []string{"--mirror", "--prefix", "app"}
	from, err := s.writeTree(n, kib, inHundreds)
	if err != nil {
		return err
	}
	return s.kafkaRound(ctx, func(ctx context.Context, r *round) error {
		to, err := r.startSites(ctx, 1)
		if err != nil {
			return err
		}
		dir, err := r.lasting()
		if err != nil {
			return err
		}
		daemon, err := r.startRsyncdIn(ctx, dir)
		if err != nil {
			return err
		}
		if _, err = r.sendTree(ctx, "The first copy of those, without the link: chunkline", from, to, flags...); err != nil {
			return err
		}
		copies := []string{filepath.Join(to[0].dir, "app")}
		for _, listing := range rsyncListings {
			if _, err = r.rsyncTree(ctx, "The first copy of those, without the link: rsync -az and a sync", from, []string{daemon.url + listing + "/"}, "-az"); err != nil {
				return err
			}
			copies = append(copies, filepath.Join(daemon.dir, listing))
		}
		err = r.overLongLink(func() error {
			return r.repeat(func() (err error) {
				var names []string
				for i := range changed {
					names = append(names, inHundreds(i*(n/changed)+r.number))
					err = errors.Join(err, os.WriteFile(filepath.Join(from.dir, names[i]), fmt.Appendf(nil, "changed at %s\n", time.Now()), 0o644))
				}
				var sent report.Cost
				var fastest float64
				trials := []func() error{func() (err error) {
					sent, err = r.sendTree(ctx, titleMirror+": chunkline", from, to, flags...)
					return err
				}}
				for _, listing := range rsyncListings {
					trials = append(trials, func() error {
						synced, err := r.rsyncTree(ctx, titleMirror+": rsync -az --delete --"+listing+" and a sync", from,
							[]string{daemon.url + listing + "/"}, "-az", "--delete", "--"+listing)
						fastest = max(fastest, synced.Rate())
						return err
					})
				}
				err = errors.Join(err, r.alternate(trials...))
				for _, name := range names {
					for _, dir := range copies {
						err = errors.Join(err, sameFiles(filepath.Join(from.dir, name), filepath.Join(dir, name)))
					}
				}
				r.sheet.Read(ratio(titleMirror+againstRsync, report.AtLeast, 1), sent.Rate()/fastest)
				return err
			})
		})
		if err == nil {
			from, err = readTree(from.dir)
		}
		return errors.Join(err, from.checkCopy(copies[0]))
	})
}

// inHundreds puts a hundred files into each folder, and a hundred folders into each above.
func inHundreds(i int) string { return fmt.Sprintf("%d/%02d/%02d.bin", i/10_000, i/100%100, i%100) }
