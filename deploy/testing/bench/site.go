package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
	"chunkline/source/event"
)

// roundLimit only ends a round that is stuck.
const roundLimit = 30 * time.Minute

// site is what one measure has for all its runs.
type site struct {
	programs
	kafka    *services.Kafka // shared by all measures, so that Java has warmed up
	kafkaDir string
	dir      string // removed after the measure
	effort
	sheet report.Sheet
}

// effort is how thoroughly to measure.
type effort struct {
	runs  int
	smoke bool // only shows that a measure works
}

// scaled is the size to use in place of one that the report names.
func (e effort) scaled(size int64) int64 {
	if e.smoke {
		return size / 16
	}
	return size
}

// programs is the paths of what the benchmark runs.
type programs struct{ chunkline, bare, s5cmd, rclone string }

// round is a pipeline with three coordinators and no worker yet, on a store of its own.
type round struct {
	*site
	*rig.Pipeline
	number int
	store  *services.S3 // nil in a round on Kafka alone, which has no coordinators either
	// wrapper is a command that takes the contestants to the far end of a path, if they are there.
	wrapper []string
}

func (r *round) spawn(name, program string, env []string, args ...string) (*rig.Process, error) {
	command := slices.Concat(r.wrapper, []string{program}, args)
	return r.Spawn(name, command[0], env, command[1:]...)
}

// rounds calls run once for each run of the measure.
func (s *site) rounds(ctx context.Context, partitions int32, run func(context.Context, *round) error) error {
	for number := range s.runs {
		if err := s.round(ctx, number, partitions, run); err != nil {
			return err
		}
	}
	return nil
}

// round leaves no data behind. MinIO keeps deleted objects for minutes, so it goes with its directory.
func (s *site) round(ctx context.Context, number int, partitions int32, run func(context.Context, *round) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	dir := filepath.Join(s.dir, "round")
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	r := &round{site: s, number: number}
	if r.store, err = services.StartMinIO(ctx, filepath.Join(dir, "store")); err != nil {
		return err
	}
	defer r.store.Stop()
	r.Pipeline, err = rig.Start(ctx, rig.Config{
		Program: s.chunkline, Services: &services.Set{Kafka: s.kafka, S3: r.store}, Dir: dir, Coordinators: 3, Partitions: partitions,
	})
	if err != nil {
		return err
	}
	return r.play(ctx, run)
}

// kafkaRound is a round with no store and no coordinators.
func (s *site) kafkaRound(ctx context.Context, run func(context.Context, *round) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	dir := filepath.Join(s.dir, "round")
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	r := &round{site: s}
	config := rig.Config{Program: s.chunkline, Services: &services.Set{Kafka: s.kafka}, Dir: dir, Partitions: defaultPartitions}
	if r.Pipeline, err = rig.StartKafkaOnly(ctx, config, filepath.Join(dir, "delivered")); err != nil {
		return err
	}
	return r.play(ctx, run)
}

// repeat calls run once for each run of the measure, within one round, for a measure whose set-up takes long.
func (r *round) repeat(run func() error) error {
	for r.number = 0; r.number < r.runs; r.number++ {
		if err := run(); err != nil {
			return err
		}
	}
	return nil
}

// play calls run, and then closes the pipeline and deletes its topics.
func (r *round) play(ctx context.Context, run func(context.Context, *round) error) (err error) {
	defer func() { err = errors.Join(err, r.Close()) }()

	if err := r.CreateTopic(ctx, r.Topic+".events", defaultPartitions); err != nil {
		return err
	}
	if err := run(ctx, r); err != nil {
		return fmt.Errorf("%w\n%s", err, r.Logs())
	}
	for _, w := range r.Workers() {
		w.Kill()
	}
	_, err = r.Admin.DeleteTopics(ctx, r.Topic, r.DeadTopic, r.Topic+".events")
	return err
}

// alternate runs the turns, beginning with another in each round.
func (r *round) alternate(turns ...func() error) error { return alternate(r.number, turns...) }

func alternate(run int, turns ...func() error) error {
	for i := range turns {
		if err := turns[(i+run)%len(turns)](); err != nil {
			return err
		}
	}
	return nil
}

// env points any contestant at the round's servers.
func (r *round) env() []string { return append(r.kafka.Env(), r.store.Env()...) }

// awaitPublished returns once n files in all have been published. It reads their events,
// since asking the coordinators over and over would take processor time from the trial.
func (r *round) awaitPublished(ctx context.Context, n int) error {
	client, err := r.KafkaClient(kgo.ConsumeTopics(r.Topic + ".events"))
	if err != nil {
		return err
	}
	defer client.Close()
	for paths := map[string]bool{}; len(paths) < n; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for _, record := range fetches.Records() {
			e, err := event.Decode(record.Value)
			if err != nil || e.Type != event.TypePublished {
				return errors.Join(fmt.Errorf("an event is not of a published file: %s", record.Value), err)
			}
			paths[e.Subject] = true
		}
	}
	return nil
}
