package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/admin"
	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
	"chunkline/cmd/internal/verify"
	"chunkline/coordinator/api"
	"chunkline/storage/s3"
)

type verifyCmd struct {
	Path string `arg:"" optional:"" help:"The path to verify."`

	queryFlags
	storeFlags
	Prefix   string `placeholder:"PREFIX" help:"Verify every path that begins with this."`
	All      bool   `help:"Verify every path that the ledger remembers, and every mirror."`
	Parallel int    `default:"4" placeholder:"N" help:"How many files to read at once (default: ${default})."`
}

func (c *verifyCmd) Run(ctx context.Context, client *api.Client, line *kong.Context, log *slog.Logger, out *output.Console) error {
	if err := c.selectPaths(line); err != nil {
		return err
	}
	pipeline, err := admin.Pipeline(ctx, client)
	if err != nil {
		return err
	}
	dest, err := c.open(pipeline.Dest, s3.ObjectOptions{}, false, log)
	if err != nil {
		return err
	}

	status, err := client.Status(ctx)
	if err != nil {
		return err
	}
	verifier := verify.Verifier{Ledger: client, Dest: dest, Mirrors: status.Mirrors, Tree: dest}
	report := verify.NewReport(out.Stdout, c.JSON)
	if c.Path == "" {
		err = verifier.Prefix(ctx, c.Prefix, c.Parallel, report.Add)
	} else if result, failure := verifier.Path(ctx, c.Path); failure == nil {
		err = report.Add(result)
	} else {
		err = failure
	}
	if err = cmp.Or(err, report.End(err == nil)); err != nil {
		return err
	}
	switch {
	case report.Bad > 0:
		return fmt.Errorf("%d of %d files at %s are damaged, missing or unreadable", report.Bad, report.Checked, pipeline.Dest)
	case report.Checked == 0:
		return fmt.Errorf("the ledger knows no published file that matches %q", c.Path+c.Prefix)
	}
	log.Info("verified", "files", report.Checked, "dest", pipeline.Dest)
	return nil
}

// selectPaths decides what to verify. The command line comes first, since a prefix
// in the environment or the file may be a sender's.
func (c *verifyCmd) selectPaths(line *kong.Context) error {
	if c.Path != "" || config.OnCommandLine(line, "all") || config.OnCommandLine(line, "prefix") {
		c.All = c.All && config.OnCommandLine(line, "all")
		if !config.OnCommandLine(line, "prefix") {
			c.Prefix = ""
		}
	}
	switch path, prefix := c.Path != "", c.Prefix != ""; {
	case path && prefix, c.All == (path || prefix):
		return config.Usagef("name either one path, or --prefix, or --all")
	case c.Parallel < 1 || c.Parallel > 1024:
		return config.Usagef("--parallel: is not from 1 to 1024")
	}
	return nil
}
