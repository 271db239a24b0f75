// Package output is what a command shows: results, logs and a progress bar on the console,
// tables and JSON, and the routes for health and metrics.
package output

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"chunkline/source"
	"chunkline/source/chunk"
)

// Console is the process's output. While a progress bar is shown, it puts
// lines above the bar instead of through it.
type Console struct {
	Stdout, Stderr io.Writer
	Quiet, Verbose bool
	display        atomic.Pointer[mpb.Progress]
	onPrintError   func(error) // if set, is called when a result cannot be printed
}

// Write writes to standard error.
func (c *Console) Write(p []byte) (int, error) {
	if display := c.display.Load(); display != nil {
		return display.Write(p)
	}
	return c.Stderr.Write(p)
}

// Printf prints one line of results on standard output, made safe for a terminal.
func (c *Console) Printf(format string, args ...any) {
	w := c.Stdout
	if c.display.Load() != nil && isTerminal(w) {
		w = c
	}
	if _, err := fmt.Fprintln(w, Safe(fmt.Sprintf(format, args...))); err != nil && c.onPrintError != nil {
		c.onPrintError(err)
	}
}

// Tell is Printf for news of a sender's or a receiver's files, which Quiet leaves out.
func (c *Console) Tell(format string, args ...any) {
	if !c.Quiet {
		c.Printf(format, args...)
	}
}

// SurviveBrokenPipe keeps the process going when its output is a pipe whose reader has
// ended, as in "| head". SIGPIPE is caught and not ignored, since a command that
// --exec starts would inherit the ignoring.
func (c *Console) SurviveBrokenPipe(log *slog.Logger) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	var once sync.Once
	c.onPrintError = func(err error) {
		once.Do(func() { log.Warn("results cannot be printed; sending goes on", "reason", err) })
	}
}

// ShowProgress draws a bar until stop is called. Under Quiet, or unless standard error is a
// terminal, it draws nothing, and update is nil.
func (c *Console) ShowProgress() (update func(source.Progress), stop func()) {
	if c.Quiet || !isTerminal(c.Stderr) || os.Getenv("TERM") == "dumb" {
		return nil, func() {}
	}
	display := mpb.New(mpb.WithOutput(c.Stderr))
	bar := display.AddBar(0,
		mpb.PrependDecorators(decor.CountersKibiByte("% .1f / % .1f")),
		mpb.AppendDecorators(
			decor.AverageSpeed(decor.SizeB1024(0), "% .1f"),
			decor.AverageETA(decor.ET_STYLE_GO, decor.WCSyncSpace),
		),
	)
	c.display.Store(display)
	update = func(p source.Progress) {
		bar.SetTotal(p.Total, false)
		bar.SetCurrent(p.Done)
	}
	return update, func() {
		c.display.Store(nil)
		bar.Abort(true)
		display.Wait()
	}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Subject returns what a line of results calls a path.
func Subject(path string) string {
	if prefix, is := chunk.MirrorOf(path); is {
		return "the manifest of " + cmp.Or(prefix, "/")
	}
	return path
}
