package main

import (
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
)

// console is the process's output. While a progress bar is shown, it puts
// lines above the bar instead of through it.
type console struct {
	stdout, stderr io.Writer
	display        atomic.Pointer[mpb.Progress]
	lost           func(error) // if set, is told of results that could not be printed
}

// Write writes to standard error.
func (c *console) Write(p []byte) (int, error) {
	if display := c.display.Load(); display != nil {
		return display.Write(p)
	}
	return c.stderr.Write(p)
}

// result prints a line on standard output.
func (c *console) result(line string) {
	w := c.stdout
	if c.display.Load() != nil && isTerminal(w) {
		w = c
	}
	if _, err := fmt.Fprintln(w, line); err != nil && c.lost != nil {
		c.lost(err)
	}
}

// outliveReader keeps the process going when its output is a pipe whose reader has
// ended, as in "| head". SIGPIPE is caught and not ignored, since a command that
// --exec starts would inherit the ignoring.
func (c *console) outliveReader(log *slog.Logger) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	var once sync.Once
	c.lost = func(err error) {
		once.Do(func() { log.Warn("results cannot be printed; sending goes on", "reason", err) })
	}
}

// showProgress draws a bar until stop is called. Unless standard error is a
// terminal it draws nothing, and update is nil.
func (c *console) showProgress() (update func(source.Progress), stop func()) {
	if !isTerminal(c.stderr) || os.Getenv("TERM") == "dumb" {
		return nil, func() {}
	}
	display := mpb.New(mpb.WithOutput(c.stderr))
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
