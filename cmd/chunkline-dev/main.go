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

	KafkaPort        uint16   `placeholder:"PORT" help:"Kafka's port (default: that of the last run, or the first free one from 9092)."`
	S3Port           uint16   `name:"s3-port" env:"CHUNKLINE_S3_PORT" placeholder:"PORT" help:"The S3 server's port (default: that of the last run, or the first free one from 9000)."`
	CoordinatorPorts []uint16 `placeholder:"PORT" help:"The three coordinators' ports, or the first of three in a row; the status page is on each. They are fixed at the first run in --dir (default: the first free ones from 7400)."`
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
