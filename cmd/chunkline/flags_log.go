package main

import (
	"io"
	"log/slog"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/config"
)

type logFlags struct {
	Quiet     bool       `short:"q" help:"Print no line for each file, no total and no progress bar, and log only warnings and errors."`
	Verbose   bool       `short:"v" help:"Log at the debug level, and have send also print when Kafka has a file that it then waits for."`
	LogLevel  slog.Level `default:"info" suggest:"debug,info,warn,error" placeholder:"LEVEL" help:"One of debug, info, warn and error (default: ${default})."`
	LogFormat string     `default:"text" enum:"text,json" placeholder:"FORMAT" help:"Either text or json (default: ${default})."`
}

// settle lets the command line override the environment and the file, and --log-level the level that -q or -v implies.
func (f *logFlags) settle(line *kong.Context) error {
	quiet, verbose := config.OnCommandLine(line, "quiet"), config.OnCommandLine(line, "verbose")
	if f.Quiet && f.Verbose {
		if quiet == verbose {
			return config.Usagef("give either --quiet or --verbose")
		}
		f.Quiet, f.Verbose = quiet, verbose
	}
	switch {
	case config.OnCommandLine(line, "log-level"), config.IsSet(line, "log-level") && !quiet && !verbose:
	case f.Quiet:
		f.LogLevel = max(f.LogLevel, slog.LevelWarn)
	case f.Verbose:
		f.LogLevel = slog.LevelDebug
	}
	return nil
}

func (f *logFlags) logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: f.LogLevel}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
