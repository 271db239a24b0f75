// Command chunkline-dev runs a whole pipeline in one process, on embedded Kafka
// and S3 servers: what is dropped into DIR/inbox arrives in DIR/delivered.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/output"
)

type flags struct {
	Dir      string        `default:"chunkline-data" type:"path" placeholder:"DIR" help:"Holds inbox, delivered and all state (default: ${default})."`
	MinAge   time.Duration `default:"1s" placeholder:"DURATION" help:"How long a file must be seen unchanged before it is sent (default: ${default})."`
	LogLevel slog.Level    `default:"warn" placeholder:"LEVEL" help:"One of debug, info, warn and error (default: ${default})."`
}

func main() {
	var f flags
	kong.Parse(&f, kong.Name("chunkline-dev"), kong.DefaultEnvars("CHUNKLINE"),
		kong.Description("Runs Kafka, S3, three coordinators, two workers and a watcher on loopback."),
		kong.Exit(func(status int) { os.Exit(min(status, 2)) }))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills the process
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: f.LogLevel}))
	if err := run(ctx, f, log, &output.Console{Stdout: os.Stdout, Stderr: os.Stderr}); err != nil {
		fmt.Fprintln(os.Stderr, "chunkline-dev:", output.Safe(err.Error()))
		os.Exit(1)
	}
}
