package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/doctor"
	"chunkline/cmd/internal/kafka"
	"chunkline/cmd/internal/output"
	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/source/trust"
	"chunkline/worker"
)

type doctorCmd struct {
	Role string `default:"worker" enum:"worker,sender" placeholder:"NAME" help:"Whose Kafka permissions to check: worker or sender (default: ${default})."`
	JSON bool   `help:"Print JSON."`
	Dest string `placeholder:"URL" help:"Where files are published: s3://BUCKET[/PREFIX], az://CONTAINER[/PREFIX], or file:///DIR for a directory that all workers share."`
	memberFlags
	coordinatorFlags
}

func notGiven(check, flag string) doctor.Suite {
	return doctor.Known(doctor.Finding{Check: check, Status: doctor.Skipped, Detail: flag + " was not given"})
}

func (c *doctorCmd) Run(ctx context.Context, client *api.Client, line *kong.Context, log *slog.Logger, out *output.Console, listed config.Executors) error {
	c.listed = listed
	store, pipeline, err := c.storeSuite(client, log)
	if err != nil {
		return err
	}
	// Only the services that were named are checked. If none was, the default addresses are.
	hasBrokers, hasCoordinators := config.IsSet(line, "brokers"), config.IsSet(line, "coordinators")
	defaults := !hasBrokers && !hasCoordinators && c.Dest == ""
	brokers, coordinators := notGiven("brokers", "--brokers"), notGiven("cluster", "--coordinators")
	if defaults || hasBrokers {
		if brokers, err = c.kafkaSuite(log); err != nil {
			return err
		}
	}
	if defaults || hasCoordinators {
		coordinators = doctor.Coordinators{Client: client, Pipeline: pipeline}.Run
	}
	report, failed := doctor.Run(ctx, brokers, store, coordinators)
	return cmp.Or(output.Print(out.Stdout, c.JSON, report, output.Doctor), failed)
}

func (c *doctorCmd) kafkaSuite(log *slog.Logger) (_ doctor.Suite, err error) {
	k := doctor.Kafka{Options: c.kafkaOptions(), Brokers: c.Brokers, Permissions: c.permissions(c.Group), ChunkTopics: c.Topic, Sender: c.Role == "sender"}
	if k.Sender {
		k.Permissions = nil
		for _, topic := range c.Topic {
			k.Permissions = append(k.Permissions, kafka.Write(topic))
		}
	}
	if k.Sender && c.Trust != "" {
		if k.Trust, err = trust.OpenSites(string(c.Trust), log); err != nil {
			return nil, config.Usagef("--trust: %w", err)
		}
	}
	return k.Run, nil
}

// storeSuite refuses the settings that a worker would, and returns the pipeline that it would ask for.
func (c *doctorCmd) storeSuite(client *api.Client, log *slog.Logger) (doctor.Suite, *api.Pipeline, error) {
	if c.Dest == "" {
		return notGiven("bucket", "--dest"), nil, nil
	}
	cfg, err := c.config(c.Dest, client, log)
	if errors.As(err, new(config.UsageError)) {
		return nil, nil, err
	} else if err != nil {
		return doctor.Known(doctor.Finding{ //nolint:nilerr // the error is reported as a finding
			Check: "credentials", Subject: c.Dest, Status: doctor.Fail, Detail: err.Error(),
			Fix: "give credentials in one of the ways in docs/reference/aws.md",
		}), nil, nil
	}
	w, err := worker.New(cfg)
	if err != nil {
		return nil, nil, config.UsageError{Err: err}
	}
	signatures := wire.SignaturesOptional
	if cfg.TrustFile != "" && !cfg.TrustReportOnly {
		signatures = wire.SignaturesRequired
	}
	return doctor.Stores(w.Stores()), &api.Pipeline{
		Topics: cfg.Topics, Group: cfg.Group, Dest: cfg.Dest.String(), Staging: w.Stores().StagingURL(),
		Guarantee: cfg.Guarantee, EventsTopic: cfg.EventsTopic, Signatures: signatures, Filter: &api.Globs{Include: c.Include, Exclude: c.Exclude},
		Executors: w.ExecutorNames(),
	}, nil
}
