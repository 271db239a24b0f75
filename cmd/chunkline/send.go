package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"time"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
	"chunkline/cmd/internal/sender"
	"chunkline/source"
)

const standardInput = "-"

type sendCmd struct {
	Paths []string `arg:"" name:"path" help:"Files, sent under their base names, and directories, whose files are sent under their relative names. Or - for standard input, or with --exec a command."`

	senderFlags
	Wait    bool          `help:"End only when every file is published, or is known not to be. --wait-for, --changed, --delta and --last imply it."`
	Timeout time.Duration `placeholder:"DURATION" help:"How long sending and waiting may take together (default: no limit)."`

	MaxWait time.Duration `placeholder:"DURATION" help:"Send a file that stays open for writing for this long as it is then (default: it fails after 10s)."`

	Changed   bool `help:"Skip files that have a receipt in the journal, and whose content, permissions and --meta are unchanged, but send each site those that it has missed. It implies --wait."`
	SkipLinks bool `help:"Leave out the symbolic links in directories, instead of counting them as failures."`

	Name     string          `placeholder:"PATH" help:"The path under which a stream is sent."`
	Exec     bool            `help:"Run the command after -- and send its output. If it fails, nothing is published."`
	SizeHint config.ByteSize `placeholder:"SIZE" help:"About how long a stream is; needed past 500 GiB."`
}

func (c *sendCmd) Run(ctx context.Context, log *slog.Logger, out *output.Console) error {
	streaming := c.Exec || slices.Contains(c.Paths, standardInput)
	switch {
	case streaming && c.Name == "":
		return config.Usagef("--name: is required for a stream")
	case streaming && !c.Exec && len(c.Paths) > 1:
		return config.Usagef("- cannot be sent together with other paths")
	case !streaming && c.Name != "":
		return config.Usagef("--name: is only for a stream, which is - or --exec")
	case !streaming && c.SizeHint != 0:
		return config.Usagef("--size-hint: is only for a stream, which is - or --exec")
	}
	if !streaming {
		if runtime.GOOS == "windows" {
			c.Paths = sender.ExpandWildcards(c.Paths)
		}
		if err := refuseDestination(c.Paths); err != nil {
			return err
		}
	}
	cfg, err := c.config(log, out, "send")
	if err != nil {
		return err
	}
	if !c.Delta { // whose signatures may take most of the memory
		collectSeldom()
	}
	cfg.Wait, cfg.Timeout = c.Wait || len(c.WaitFor) > 0, c.Timeout
	cfg.Changed, cfg.SkipLinks, cfg.MaxWait = c.Changed, c.SkipLinks, c.MaxWait
	report := output.NewRun(output.Sending{Console: out, Log: log, DryRun: c.DryRun}, &cfg)
	cfg.OnResult, cfg.OnReceipt = report.Sent, report.Answered
	err = c.send(ctx, cfg, out, streaming)
	report.End(err)
	return err
}

func (c *sendCmd) send(ctx context.Context, cfg source.Config, out *output.Console, streaming bool) error {
	// A command has the terminal to itself, for its messages and prompts.
	if !c.DryRun && !c.Exec {
		update, stop := out.ShowProgress()
		defer stop()
		cfg.OnProgress = update
	}
	if streaming {
		return c.stream(ctx, cfg, out)
	}
	err := source.Send(ctx, cfg, c.Paths...)
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted; run the command again to resume")
	}
	return senderError(err)
}

var (
	urlArgument    = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]+://`)
	remoteArgument = regexp.MustCompile(`^[^/\\]+:`) // host:path, as scp and rsync take it
)

// refuseDestination catches the habit of cp, scp and rsync, whose last argument says where the files go. Sending the
// other arguments would put them under paths that the user did not mean. Any other missing name is one failed file.
func refuseDestination(paths []string) error {
	for i, name := range paths {
		isLast := i > 0 && i == len(paths)-1
		isRemote := remoteArgument.MatchString(name) && filepath.VolumeName(name) == ""
		mayBeDirectory := filepath.Ext(name) == ""
		if !urlArgument.MatchString(name) && (!isLast || !isRemote && !mayBeDirectory) {
			continue
		}
		if _, err := os.Stat(name); err != nil && !errors.Is(err, fs.ErrPermission) {
			return config.Usagef("%q is no file or directory here, so nothing was sent. send takes no destination: "+
				"the receiver decides where files go, and --prefix names a directory within that", name)
		}
	}
	return nil
}

func (c *sendCmd) stream(ctx context.Context, cfg source.Config, out *output.Console) error {
	stream := source.Stream{Name: c.Name, Body: os.Stdin, SizeHint: int64(c.SizeHint)}
	if c.Exec {
		command, err := sender.NewCommand(ctx, c.Paths, out.Stderr)
		if err != nil {
			return fmt.Errorf("--exec: %w", err)
		}
		defer command.Stop()
		stream.Body, stream.Checked = command, true
	}
	_, err := source.SendStream(ctx, cfg, stream)
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted; a stream cannot be resumed")
	}
	return senderError(err)
}
