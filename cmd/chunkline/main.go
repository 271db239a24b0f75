// Command chunkline moves files of any size through Kafka.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
)

// cli is the command line. Kong calls a command's Run method with whichever of these it
// asks for: the context.Context, *slog.Logger, *output.Console, *kong.Context, *reloader and
// config.Executors, and an *api.Client if the command embeds coordinatorFlags or targetFlags.
type cli struct {
	Send        sendCmd        `cmd:"" help:"Send files and directories; ends when Kafka has all their chunks."`
	Watch       watchCmd       `cmd:"" help:"Keep sending what appears or changes in a directory."`
	Sent        sentCmd        `cmd:"" help:"List what this machine has sent, and which sites have it; needs no Kafka."`
	Receive     receiveCmd     `cmd:"" help:"Receive files into a directory or a bucket, in one process."`
	Worker      workerCmd      `cmd:"" help:"Stage chunks from Kafka and merge them at the destination."`
	Coordinator coordinatorCmd `cmd:"" help:"Run a node of the coordinator."`
	Status      statusCmd      `cmd:"" help:"Show the coordinators, the workers and the counts of files."`
	Sites       sitesCmd       `cmd:"" help:"List the sites that receive a topic and the senders that they hear, or forget a site."`
	Files       filesCmd       `cmd:"" help:"List files, or show one in detail."`
	Verify      verifyCmd      `cmd:"" help:"Read published files back, and check them against their senders' checksums."`
	Versions    versionsCmd    `cmd:"" help:"List the versions of a path that a destination keeps, or get one."`
	Replay      replayCmd      `cmd:"" help:"Deliver files again from Kafka: those that have failed, and those that are missing or damaged when they are read back."`
	Cancel      cancelCmd      `cmd:"" help:"End a stuck file as failed, and free what it has staged."`
	Acknowledge acknowledgeCmd `cmd:"" help:"Take a gap that no sender will make good, or a sender or worker that is gone, out of the status."`
	Executors   executorsCmd   `cmd:"" help:"List, retry or drop executors' runs that are failing."`
	DeadLetters deadLettersCmd `cmd:"" help:"List the records that were set aside, or retry those that lacked a key or a trust entry."`
	Pipeline    pipelineCmd    `cmd:"" help:"Show or change what the cluster serves."`
	Cluster     clusterCmd     `cmd:"" help:"List and change the coordinators; back up, restore or recover the ledger."`
	Service     serviceCmd     `cmd:"" help:"Run watch or receive as a Windows service."`
	Keygen      keygenCmd      `cmd:"" help:"Write a key pair for signing or for encryption."`
	Doctor      doctorCmd      `cmd:"" help:"Check Kafka, the store and the coordinators with a worker's settings, and say what to fix."`
	Probe       probeCmd       `cmd:"" help:"Request a health endpoint, and fail unless it answers 200."`
	Completion  completionCmd  `cmd:"" help:"Print a script with which a shell completes commands and flags."`
	Manual      manualCmd      `cmd:"" help:"Write the manual pages into a directory."`
	Version     versionCmd     `cmd:"" help:"Print the version."`
	Help        helpCmd        `cmd:"" help:"Show a command's flags, with an example."`

	ShowVersion versionFlag `name:"version" help:"Print the version."`
	logFlags
	config.FileFlag

	log *slog.Logger
}

// AfterApply is called by kong before the hooks of the command's flags, which may log.
func (c *cli) AfterApply(line *kong.Context) error {
	if err := c.settle(line); err != nil {
		return err
	}
	out := &output.Console{Stdout: line.Stdout, Stderr: line.Stderr, Quiet: c.Quiet, Verbose: c.Verbose}
	c.log = c.logger(out)
	line.Bind(c.log, out, &reloader{&c.FileFlag, line, c.log}, c.FileFlag.Executors(line.Selected()))
	return nil
}

const description = `Moves files of any size through Kafka.

Every flag is also an environment variable, such as CHUNKLINE_LOG_LEVEL, and a key in the --config file.`

const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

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
	fmt.Fprintln(stderr, "chunkline:", output.Safe(strings.ReplaceAll(err.Error(), "\n", "; "))) // joined errors go on one line
	if errors.As(err, new(config.UsageError)) {
		return exitUsage
	}
	return exitFailed
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var root cli
	command, err := root.parse(args, stdout, stderr)
	if command == nil {
		return err
	}
	config.WarnUnknownVariables(root.log, command.Model.Node)
	command.BindTo(ctx, (*context.Context)(nil))
	err = command.Run()
	if caller, is := command.Selected().Target.Addr().Interface().(interface{ explain(error) error }); is {
		return caller.explain(err)
	}
	return err
}

func newParser(root *cli, options ...kong.Option) (*kong.Kong, error) {
	return kong.New(root, append(options,
		kong.Name("chunkline"),
		kong.Description(description),
		kong.Help(printHelp),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.PostBuild(config.NormalizeValues),
	)...)
}

// parse returns neither a command nor an error if it has printed the help or the version.
func (c *cli) parse(args []string, stdout, stderr io.Writer) (*kong.Context, error) {
	helped := false
	parser, err := newParser(c, kong.Writers(stdout, stderr), kong.Exit(func(int) { helped = true }))
	if err != nil {
		return nil, err
	}
	command, err := parser.Parse(args)
	switch {
	case helped:
		return nil, nil
	case err != nil:
		return nil, config.Usagef("%w (see chunkline --help)", config.RedactSecrets(err, args))
	}
	return command, nil
}

// collectSeldom lets the heap triple between collections, within the limit of limitMemory, unless the user has set
// GOGC. Small files make much garbage beside a small heap.
func collectSeldom() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200)
	}
}

// limitMemory keeps the garbage collector from letting the process grow far
// past limit, unless the user has set GOMEMLIMIT.
func limitMemory(limit config.ByteSize) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(limit))
	}
}
