package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/receiver"
	"chunkline/coordinator/api"
)

// serviceStates is where the systemd units keep their state directories.
const serviceStates = "/var/lib/chunkline"

// targetFlags say which cluster or receiver a command is about.
type targetFlags struct {
	coordinatorFlags
	StateDir string `type:"path" placeholder:"DIR" help:"The state directory of a receiver on this machine, to call in place of the coordinators (default: the one that is running, if nothing answers at their default address)."`

	guessed bool // nothing was named, and no receiver was found
}

// ProvideClient is called by kong for a command whose Run method takes a client.
func (f *targetFlags) ProvideClient(ctx context.Context, line *kong.Context, log *slog.Logger) (*api.Client, error) {
	switch local, err := f.receiver(ctx, line); {
	case err != nil:
		return nil, err
	case local == "":
		return f.coordinatorFlags.ProvideClient(log)
	default:
		log.Debug("calling the receiver", "state_dir", local)
		return local.Client(), local.Check(ctx)
	}
}

// receiver returns the receiver that is meant, or "" if the coordinators are.
func (f *targetFlags) receiver(ctx context.Context, line *kong.Context) (receiver.Local, error) {
	switch named := receiver.Local(f.StateDir); {
	case config.OnCommandLine(line, "state-dir") && config.OnCommandLine(line, "coordinators"):
		return "", config.Usagef("give either --coordinators or --state-dir")
	case config.OnCommandLine(line, "state-dir"):
		return named, nil
	case config.IsSet(line, "coordinators"):
		return "", nil
	case named != "" && named.Exists(): // one in the environment or the file may be a sender's
		return named, nil
	}
	roots := []string{serviceStates}
	if own, err := config.DefaultStateDir(""); err == nil && own != serviceStates {
		roots = append(roots, own)
	}
	return f.choose(ctx, receiver.Running(ctx, roots...))
}

// choose takes the only receiver that is running, unless something listens at the coordinators' default address.
func (f *targetFlags) choose(ctx context.Context, running []receiver.Local) (receiver.Local, error) {
	if f.guessed = len(running) == 0; f.guessed || listens(ctx, f.Coordinators[0]) {
		return "", nil
	} else if len(running) == 1 {
		return running[0], nil
	}
	var choices []string
	for _, local := range running {
		choice := "--state-dir " + string(local)
		if status, _ := local.Client().Status(ctx); status.Pipeline != nil {
			choice += " for " + status.Pipeline.Dest
		}
		choices = append(choices, choice)
	}
	return "", config.Usagef("%d receivers are running; give %s", len(running), strings.Join(choices, ", or "))
}

func listens(ctx context.Context, address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", u.Host)
	return err == nil && conn.Close() == nil
}

// explain adds what to do if nothing was there to be called.
func (f *targetFlags) explain(err error) error {
	if _, unreachable := errors.AsType[*net.OpError](err); unreachable && f.guessed {
		return fmt.Errorf("%w; no running receiver of this user was found either: give --coordinators, or a receiver's --state-dir", err)
	}
	return err
}

// queryFlags is what the commands that print a cluster's or a receiver's answer have in common.
type queryFlags struct {
	targetFlags
	JSON bool `help:"Print JSON."`
}
