package main

import (
	"cmp"
	"time"

	"chunkline/cmd/internal/config"
	"chunkline/source/filter"
	"chunkline/worker"
)

// executorFlags say what runs for each published file. The --config file may list more.
type executorFlags struct {
	OnPublishedExec     string        `placeholder:"COMMAND" help:"Program and arguments to run for each published file, with the event on standard input. For several, list executors in the --config file."`
	OnPublishedWebhook  string        `placeholder:"URL" help:"Where to post each published file's event."`
	OnPublishedMatch    config.Globs  `placeholder:"GLOB" help:"Run that program and post to that URL only for paths that match, such as a marker's; may be repeated."`
	WebhookSecret       string        `placeholder:"BASE64" help:"Key that signs those posts, or two with a comma between them while one replaces the other."`
	WebhookSecretFile   string        `type:"path" placeholder:"FILE" help:"File that holds that key."`
	ExecutorTimeout     time.Duration `default:"1m" placeholder:"DURATION" help:"How long one run of an executor may take (default: ${default})."`
	ExecutorConcurrency int           `default:"4" placeholder:"N" help:"How many executors this worker runs at once (default: ${default})."`

	listed config.Executors // those of the file, which the command sets
}

func (f *executorFlags) executors() (c worker.Executors, err error) {
	c = worker.Executors{
		Command: f.OnPublishedExec, Webhook: f.OnPublishedWebhook, Match: filter.Globs(f.OnPublishedMatch),
		Timeout: f.ExecutorTimeout, Concurrency: f.ExecutorConcurrency,
	}
	if c.WebhookSecret, err = config.Secret("webhook-secret", f.WebhookSecret, f.WebhookSecretFile); err != nil {
		return c, err
	}
	for _, e := range f.listed {
		secret, err := config.Secret("webhook-secret", e.Secret, e.SecretFile)
		if err != nil {
			return c, config.Usagef("%s: %w", e.Origin, err)
		}
		c.Named = append(c.Named, worker.Executor{
			Origin: e.Origin, Name: e.Name, Command: e.Exec, Webhook: e.Webhook, Match: filter.Globs(e.Match),
			WebhookSecret: cmp.Or(secret, c.WebhookSecret), Timeout: cmp.Or(e.Timeout, c.Timeout),
		})
	}
	return c, nil
}
