// Command chunkline moves files of any size through Kafka.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/text"
)

// cli is the command line. Each command has a method
// Run(context.Context, *slog.Logger) error, which may also ask for the *console.
type cli struct {
	Send        sendCmd        `cmd:"" help:"Send files and directories; ends when Kafka has all their chunks."`
	Watch       watchCmd       `cmd:"" help:"Keep sending what appears or changes in a directory."`
	Worker      workerCmd      `cmd:"" help:"Stage chunks from Kafka and merge them at the destination."`
	Coordinator coordinatorCmd `cmd:"" help:"Run a node of the coordinator."`
	Status      statusCmd      `cmd:"" help:"Show the coordinators, the workers and the counts of files."`
	Files       filesCmd       `cmd:"" help:"List files, or show one in detail."`
	Verify      verifyCmd      `cmd:"" help:"Read published files back, and check them against their senders' checksums."`
	Replay      replayCmd      `cmd:"" help:"Deliver files again from Kafka, where they are missing, differ or have failed."`
	Executors   executorsCmd   `cmd:"" help:"List, retry or drop executors' runs that are failing."`
	Pipeline    pipelineCmd    `cmd:"" help:"Show or change what the cluster serves."`
	Cluster     clusterCmd     `cmd:"" help:"List and change the coordinators; back up, restore or recover the ledger."`
	Doctor      doctorCmd      `cmd:"" help:"Check Kafka, the store and the coordinators with a worker's settings, and say what to mend."`
	Probe       probeCmd       `cmd:"" help:"Ask a health route, and fail unless it answers 200."`
	Version     versionCmd     `cmd:"" help:"Print the version."`

	logFlags
	Config string `placeholder:"FILE" help:"YAML file of settings, with the flags' names as keys."`

	strayVariables []strayVariable // set by BeforeResolve
}

const description = `Moves files of any size through Kafka.

Every flag is also an environment variable, such as CHUNKLINE_LOG_LEVEL, and a key in the --config file.`

const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// usageError is a mistake in the command line or the settings.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills the process
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	err := execute(ctx, args, stdout, stderr)
	if err == nil {
		return exitDone
	}
	fmt.Fprintln(stderr, "chunkline:", oneLine(err))
	if errors.As(err, new(usageError)) {
		return exitUsage
	}
	return exitFailed
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var root cli
	helped := false
	parser, err := kong.New(&root,
		kong.Name("chunkline"),
		kong.Description(description),
		kong.Writers(stdout, stderr),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.PostBuild(acceptSpellings),
		kong.Exit(func(int) { helped = true }),
	)
	if err != nil {
		return err
	}
	command, err := parser.Parse(args)
	switch {
	case helped:
		return nil
	case err != nil:
		return usagef("%w (see chunkline --help)", withoutSecrets(err, args))
	}
	terminal := &console{stdout: stdout, stderr: stderr}
	command.BindTo(ctx, (*context.Context)(nil))
	log := root.logger(terminal)
	for _, v := range root.strayVariables {
		log := log.With("name", v.name)
		if v.nearest != "" {
			log = log.With("nearest", v.nearest)
		}
		log.Warn("this variable is no setting, and is ignored")
	}
	return command.Run(log, terminal)
}

// oneLine sets the lines of joined errors side by side.
func oneLine(err error) string { return text.Safe(strings.ReplaceAll(err.Error(), "\n", "; ")) }
