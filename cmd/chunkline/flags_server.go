package main

import (
	"log/slog"
	"time"

	"chunkline/cmd/internal/config"
	"chunkline/coordinator"
)

// serverFlags say who may call a coordinator or a receiver.
type serverFlags struct {
	accessFlags
	ReadToken     string `placeholder:"TOKEN" help:"A second token, which can only read: status, files, metrics and the status page."`
	ReadTokenFile string `type:"path" placeholder:"FILE" help:"File that holds that token."`
}

func (f *serverFlags) security(log *slog.Logger) (coordinator.Security, error) {
	credentials, err := f.credentials(log)
	if err != nil {
		return coordinator.Security{}, err
	}
	read, err := config.Token("read-token", f.ReadToken, f.ReadTokenFile)
	return coordinator.Security{TLS: credentials.TLS, Token: credentials.Token, ReadToken: read, Insecure: f.Insecure}, err
}

// ledgerFlags are the ledger's limits. A command that embeds them sets max_paths.
type ledgerFlags struct {
	Lease         time.Duration `default:"15s" placeholder:"DURATION" help:"Lease on a task: how long a worker keeps it without a heartbeat, from 4s to 1h (default: ${default})."`
	ExpireAfter   time.Duration `default:"168h" placeholder:"DURATION" help:"How long a generation may go without progress while the consumer group has no lag (default: ${default})."`
	StuckAfter    time.Duration `default:"5m" placeholder:"DURATION" help:"How long a generation may go without progress, while the consumer group has no lag, before the status calls it stuck and an older one is published in its place (default: ${default})."`
	ForgetAfter   time.Duration `default:"336h" placeholder:"DURATION" help:"How long a finished path is remembered (default: ${default})."`
	MaxPaths      int64         `default:"${max_paths}" placeholder:"N" help:"How many finished paths are remembered (default: ${default})."`
	MaxUnfinished int64         `default:"1000000" placeholder:"N" help:"Unfinished generations past which the one idle longest expires (default: ${default})."`
	MaxClockAhead time.Duration `default:"1h" placeholder:"DURATION" help:"How far file.created may be ahead of the coordinator's clock (default: ${default})."`
}

func (f *ledgerFlags) settings() coordinator.Settings { return coordinator.Settings(*f) }
