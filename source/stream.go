package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/internal/engine"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/scan"
)

// Stream is content whose length need not be known.
type Stream struct {
	// Name is the path under which it is sent, after Config.Prefix.
	Name string
	// Body is read until io.EOF. Any other error cancels the generation.
	Body io.Reader
	// SizeHint is about how many bytes there will be. A stream may have 500 GiB
	// or twice the hint, whichever is more, up to the format's 5 TiB.
	SizeHint int64
	// Checked means that Body ends in io.EOF only if it is whole, as a file does and a pipe does not. Unless it is
	// set, the destination keeps a longer file that the stream replaces among its versions.
	Checked bool
}

// SendStream sends a stream as one file. It returns nil once Kafka has every
// chunk, or with Config.Wait, once the file is published.
//
// If the body fails or ctx ends, nothing of the stream is ever published, unless
// it had been read to its end. SendStream then returns without waiting for a Read
// that is under way; close the body to end that.
//
// With Config.Delta, a Checked stream goes as a delta. If a destination lacks its base, SendStream fails, and the next
// call sends the stream in full. Other streams always go in full, since their writers cannot be run again.
//
// Config.StateDir may be empty, unless the stream is a delta. With one, the path's generations stay in order
// when the clock steps back. Calls may run at once, and each has its own
// connections and its own Config.Memory.
func SendStream(ctx context.Context, cfg Config, s Stream) (Result, error) {
	if err := cfg.complete(); err != nil {
		return Result{}, err
	}
	switch {
	case cfg.Mirror:
		return Result{}, &ConfigError{"mirror", errors.New("takes a directory, and not a stream")}
	case cfg.Changed:
		return Result{}, &ConfigError{"changed", errors.New("is not for a stream, which cannot be compared before it is sent")}
	case cfg.Delta && s.Checked && cfg.StateDir == "":
		return Result{}, errNoStateDir
	case len(cfg.Last) > 0:
		return Result{}, &ConfigError{"last", errors.New("is not for a stream, which has no directory")}
	}
	cfg.Wait, cfg.Delta = cfg.Wait || cfg.Delta, cfg.Delta && s.Checked
	f, err := s.file(scan.ExpandDate(cfg.Prefix, time.Now()))
	if err != nil {
		return Result{}, err
	}
	tally := cfg.newResults()
	tally.halts, tally.onProgress, tally.progress.Total = false, cfg.OnProgress, s.SizeHint
	if cfg.DryRun {
		f.Version.Size = chunk.UnknownSize
		err = tally.report(plan.Report{Outcome: model.Outcome{File: f}})
		return tally.last, err
	}
	ctx, cancel := cfg.withTimeout(ctx)
	defer cancel()
	var j *journal.Journal
	if cfg.StateDir != "" {
		j, err = cfg.sharedJournal(ctx)
	}
	if err == nil {
		err = engine.Stream(ctx, cfg.engineConfig(plan.Options{Once: true, Stream: true, Receipts: cfg.Wait}, j, tally), f, s.Body, s.SizeHint)
	}
	if tally.sent+tally.failed == 0 { // otherwise the last report has what ended it
		tally.last.Err = err
	}
	return tally.last, tally.last.Err
}

func (s Stream) file(prefix string) (model.File, error) {
	f := model.File{Name: s.Name, Path: path.Join(prefix, s.Name), Piped: !s.Checked}
	for _, name := range []string{s.Name, f.Path} {
		if err := chunk.CheckRecordPath(name); err != nil {
			return f, &ConfigError{"name", err}
		} else if chunk.IsManifest(name) {
			return f, &ConfigError{"name", errors.New("is that of a mirror's manifest")}
		}
	}
	switch {
	case s.SizeHint < 0 || s.SizeHint > chunk.MaxFileSize:
		return f, &ConfigError{"size-hint", fmt.Errorf("is %d bytes; a file may have up to 5 TiB", s.SizeHint)}
	case s.Body == nil:
		return f, errors.New("the stream has no body")
	}
	return f, nil
}
