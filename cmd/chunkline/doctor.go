package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/doctor"
	"chunkline/cmd/internal/text"
	"chunkline/cmd/internal/topics"
	"chunkline/coordinator/api"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker"
)

type doctorCmd struct {
	Role string `default:"worker" enum:"worker,sender" placeholder:"NAME" help:"Whose Kafka permissions to check: worker or sender (default: ${default})."`
	JSON bool   `help:"Print JSON."`
	Dest string `placeholder:"URL" help:"Where files are published: s3://BUCKET[/PREFIX], or file:///DIR for a directory that all workers share."`
	workerFlags
}

// doctorReport is what --json prints.
type doctorReport struct {
	OK       bool             `json:"ok"`
	Findings []doctor.Finding `json:"findings"`
}

// examination is the checks of one service.
type examination func(context.Context) []doctor.Finding

func foregone(f doctor.Finding) examination {
	return func(context.Context) []doctor.Finding { return []doctor.Finding{f} }
}

func notGiven(check, flag string) examination {
	return foregone(doctor.Finding{Check: check, Status: doctor.Skipped, Detail: flag + " was not given"})
}

func (c *doctorCmd) Run(ctx context.Context, line *kong.Context, log *slog.Logger, terminal *console) error {
	store, pipeline, err := c.examineStore(log)
	if err != nil {
		return err
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	defer client.Close()
	given := func(flag string) bool {
		return slices.ContainsFunc(line.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == flag })
	}
	bare := !given("brokers") && !given("coordinators") && c.Dest == ""
	examinations := []examination{notGiven("brokers", "--brokers"), store, notGiven("cluster", "--coordinators")}
	if bare || given("brokers") {
		examinations[0] = c.examineKafka()
	}
	if bare || given("coordinators") {
		examinations[2] = doctor.Coordinators{Client: client, Pipeline: pipeline}.Examine
	}

	results := make([][]doctor.Finding, len(examinations))
	var examining sync.WaitGroup
	for i, examine := range examinations {
		examining.Go(func() { results[i] = examine(ctx) })
	}
	examining.Wait()
	return c.report(terminal.stdout, slices.Concat(results...))
}

func (c *doctorCmd) examineKafka() examination {
	needs := c.needs()
	if c.Role == "sender" {
		needs = nil
		for _, topic := range c.Topic {
			needs = append(needs, topics.Write(topic))
		}
	}
	return doctor.Kafka{Options: c.kafkaOptions(), Brokers: c.Brokers, Needs: needs, ChunkTopics: c.Topic}.Examine
}

// examineStore refuses the settings that a worker would, and returns the pipeline that it would ask for.
func (c *doctorCmd) examineStore(log *slog.Logger) (examination, *api.Pipeline, error) {
	if c.Dest == "" {
		return notGiven("bucket", "--dest"), nil, nil
	}
	config, err := (&workerCmd{Dest: c.Dest, workerFlags: c.workerFlags}).config(log)
	if errors.As(err, new(usageError)) {
		return nil, nil, err
	} else if err != nil {
		return c.noCredentials(err), nil, nil
	}
	if _, err := worker.New(config); err != nil {
		return nil, nil, usageError{err}
	}
	if config.Staging == (storage.Location{}) {
		config.Staging = config.Dest.Folder(chunk.Reserved)
	}
	dest := config.Dest.String()
	if config.Directory != nil {
		dest = config.Directory.String()
	}
	return doctor.Store{S3: config.Store, Dest: config.Dest, Directory: config.Directory, Staging: config.Staging}.Examine, &api.Pipeline{
		Topics: config.Topics, Group: config.Group, Dest: dest, Staging: config.Staging.String(),
		Guarantee: config.Guarantee, EventsTopic: config.EventsTopic,
	}, nil
}

func (c *doctorCmd) noCredentials(err error) examination {
	return foregone(doctor.Finding{
		Check: "credentials", Subject: c.Dest, Status: doctor.Fail, Detail: err.Error(),
		Mend: "give credentials in one of the ways in docs/security.md",
	})
}

func (c *doctorCmd) report(w io.Writer, findings []doctor.Finding) (err error) {
	failed := 0
	for _, f := range findings {
		if f.Status == doctor.Fail {
			failed++
		}
	}
	if c.JSON {
		err = printJSON(w, doctorReport{OK: failed == 0, Findings: findings})
	} else {
		err = printFindings(w, findings)
	}
	if err == nil && failed > 0 {
		return fmt.Errorf("%d of %d checks failed", failed, len(findings))
	}
	return err
}

func printFindings(w io.Writer, findings []doctor.Finding) error {
	t := newTable(w)
	t.row("STATUS", "CHECK", "OF", "FINDING")
	for _, f := range findings {
		t.row(string(f.Status), f.Check, f.Subject, f.Detail)
		if f.Mend != "" {
			fmt.Fprintf(t, "\t\t\tto mend: %s\n", text.Safe(f.Mend))
		}
	}
	return t.Flush()
}
