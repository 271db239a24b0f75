package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/text"
	"chunkline/cmd/internal/verify"
)

type verifyCmd struct {
	Path string `arg:"" optional:"" help:"The path to verify."`

	queryFlags
	storeFlags
	Prefix   string `placeholder:"PREFIX" help:"Verify every path that begins with this."`
	All      bool   `help:"Verify every path that the ledger remembers."`
	Parallel int    `default:"4" placeholder:"N" help:"How many files to read at once (default: ${default})."`
}

func (c *verifyCmd) Run(ctx context.Context, line *kong.Context, log *slog.Logger, terminal *console) error {
	if err := c.choose(line); err != nil {
		return err
	}
	status, err := c.status(ctx)
	if err != nil {
		return err
	}
	if status.Pipeline == nil {
		return errNoPipeline
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	dest, done, err := c.published(status.Pipeline.Dest)
	if err != nil {
		return err
	}
	defer done()

	verifier := verify.Verifier{Ledger: client, Dest: dest}
	report := &verifyReport{w: terminal.stdout, json: c.JSON, counts: map[verify.Outcome]int{}}
	if c.Path == "" {
		err = verifier.Prefix(ctx, c.Prefix, c.Parallel, report.add)
	} else if result, failure := verifier.Path(ctx, c.Path); failure == nil {
		err = report.add(result)
	} else {
		err = failure
	}
	if err = cmp.Or(err, report.end(err == nil)); err != nil {
		return err
	}
	checked := report.total - report.counts[verify.Unpublished]
	switch {
	case report.bad > 0:
		return fmt.Errorf("%d of %d files at %s are damaged, missing or unreadable", report.bad, checked, status.Pipeline.Dest)
	case checked == 0:
		return fmt.Errorf("the ledger knows no published file that matches %q", c.Path+c.Prefix)
	}
	log.Info("verified", "files", checked, "dest", status.Pipeline.Dest)
	return nil
}

// choose settles what to verify. The command line comes first, since a prefix
// in the environment or the file may be a sender's.
func (c *verifyCmd) choose(line *kong.Context) error {
	if c.Path != "" || onCommandLine(line, "all") || onCommandLine(line, "prefix") {
		c.All = c.All && onCommandLine(line, "all")
		if !onCommandLine(line, "prefix") {
			c.Prefix = ""
		}
	}
	switch path, prefix := c.Path != "", c.Prefix != ""; {
	case path && prefix, c.All == (path || prefix):
		return usagef("name either one path, or --prefix, or --all")
	case c.Parallel < 1 || c.Parallel > 1024:
		return usagef("--parallel: is not from 1 to 1024")
	}
	return nil
}

// verifyReport prints results as they come, so that it holds none.
type verifyReport struct {
	w          io.Writer
	json       bool
	counts     map[verify.Outcome]int
	total, bad int
}

func (r *verifyReport) add(result verify.Result) error {
	r.counts[result.Outcome]++
	r.total++
	if result.Outcome.Bad() {
		r.bad++
	}
	if !r.json {
		line := fmt.Sprintf("%-11s %s", result.Outcome, result.Path)
		if result.Reason != "" {
			line += " (" + result.Reason + ")"
		}
		_, err := fmt.Fprintln(r.w, text.Safe(line))
		return err
	}
	item, err := json.Marshal(result)
	if err != nil {
		return err
	}
	before := ","
	if r.total == 1 {
		before = `{"files": [`
	}
	_, err = fmt.Fprintf(r.w, "%s\n  %s", before, item)
	return err
}

// end closes the JSON document, also after a failure.
func (r *verifyReport) end(complete bool) error {
	if !r.json {
		return nil
	}
	counts, err := json.Marshal(r.counts)
	if err != nil {
		return err
	}
	before := "\n"
	if r.total == 0 {
		before = `{"files": [`
	}
	_, err = fmt.Fprintf(r.w, "%s], \"counts\": %s, \"complete\": %t}\n", before, counts, complete)
	return err
}
