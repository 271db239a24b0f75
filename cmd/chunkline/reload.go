package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/config"
)

// reloader reads a running command's settings again.
type reloader struct {
	file *config.FileFlag
	line *kong.Context
	log  *slog.Logger
}

// onHangup calls react for each SIGHUP, one at a time, until stop is called. react must return once its context ends.
func onHangup(ctx context.Context, react func(context.Context)) (stop func()) {
	hangups, ended := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(hangups, syscall.SIGHUP)
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer close(ended)
		for {
			select {
			case <-hangups:
				react(ctx)
			case <-ctx.Done():
				return
			}
		}
	}()
	return func() {
		cancel()
		<-ended
		signal.Stop(hangups)
	}
}

// reloads yields what pick takes from the settings as they are at each SIGHUP, until stop is called. live names the
// flags that it takes.
func reloads[T any](ctx context.Context, r *reloader, pick func(*cli) (T, error), live ...string) (_ <-chan T, stop func()) {
	picked := make(chan T)
	return picked, onHangup(ctx, func(ctx context.Context) {
		var fresh cli
		var settings T
		parser, err := newParser(&fresh)
		if err == nil {
			err = r.file.Reread(r.line, parser, r.log, live...)
		}
		if err == nil {
			settings, err = pick(&fresh)
		}
		if err != nil {
			r.log.Error("the settings were not reloaded, and stay as they were", "reason", err)
			return
		}
		select {
		case picked <- settings:
		case <-ctx.Done():
		}
	})
}
