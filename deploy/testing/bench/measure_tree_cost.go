package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"chunkline/deploy/testing/bench/internal/report"
)

const (
	whatMoreFiles   = "Processor time for each file, at 30,000 files against 3,000"
	whatMoreDepth   = "Processor time for each file, at 400 levels against 40"
	whatMoreMarkers = "Processor time for each file under watch with a marker at each level, at 100 levels against 10"
)

// tenfold is two trees, of which the second has ten times as much of something.
type tenfold struct {
	what  string
	limit float64
	// size is how much the first has, and write makes a tree of a size.
	size    int
	unit    string
	write   func(s *site, size int) (tree, error)
	deliver func(r *round, ctx context.Context, name string, from tree, to []treeSite) (report.Cost, error)
}

var (
	moreFiles = tenfold{whatMoreFiles, 1.3, 3000, "files", func(s *site, n int) (tree, error) {
		return s.writeTree(int(s.scaled(int64(n))), smallSize, inHundreds)
	}, (*round).sendAndCheck}

	// The files lie at the ends of ten chains of folders.
	moreDepth = tenfold{whatMoreDepth, 10, 40, "levels", func(s *site, levels int) (tree, error) {
		return s.writeTree(int(s.scaled(500)), smallSize, func(i int) string { return fmt.Sprint(i%10, strings.Repeat("/d", levels-1), "/", i) })
	}, (*round).sendAndCheck}

	// Each folder of ten chains has a file and a marker.
	moreMarkers = tenfold{whatMoreMarkers, 10, 10, "levels of markers", func(s *site, levels int) (tree, error) {
		return s.writeTree(max(1, int(s.scaled(10)))*2*levels, smallSize, func(i int) string {
			return fmt.Sprint(i/2/levels, strings.Repeat("/d", i/2%levels), [...]string{"/file", "/_SUCCESS"}[i%2])
		})
	}, (*round).watchAndCheck}
)

func measureTreeCost(ctx context.Context, s *site) error {
	return errors.Join(moreFiles.measure(ctx, s), moreDepth.measure(ctx, s))
}

// measure compares the processor time of the sender and the receiver together.
func (t tenfold) measure(ctx context.Context, s *site) error {
	var perFile [2]float64
	var turns []func() error
	for i, size := range []int{t.size, 10 * t.size} {
		from, err := t.write(s, size)
		if err != nil {
			return err
		}
		turns = append(turns, func() error {
			return s.kafkaRound(ctx, func(ctx context.Context, r *round) error {
				to, err := r.startSites(ctx, 1)
				if err != nil {
					return err
				}
				cost, err := t.deliver(r, ctx, fmt.Sprint("A tree of ", size, " ", t.unit), from, to)
				perFile[i] = 0
				for _, use := range cost.Processes {
					if use.Name != "Kafka" {
						perFile[i] += use.CPU.Seconds() / float64(len(from.sums))
					}
				}
				return err
			})
		})
	}
	for number := range s.runs {
		if err := alternate(number, turns...); err != nil {
			return err
		}
		s.sheet.Read(ratio(t.what, report.AtMost, t.limit), perFile[1]/perFile[0])
	}
	return nil
}

// watchAndCheck times a watcher from before its start until every file's event has arrived.
func (r *round) watchAndCheck(ctx context.Context, name string, from tree, to []treeSite) (report.Cost, error) {
	cost, err := r.trial(ctx, name, withKafka, from.bytes, func(m *meter) error {
		if err := m.join("receiver", to[0].Process); err != nil {
			return err
		}
		watcher, err := r.spawn("watcher", r.chunkline, r.kafka.Env(), "watch", "--topic", r.Topic, "--last", "_SUCCESS", from.dir)
		if err != nil {
			return err
		}
		m.watch("watcher", watcher)
		return r.awaitPublished(ctx, len(from.sums))
	})
	return cost, errors.Join(err, from.checkCopy(to[0].dir))
}
