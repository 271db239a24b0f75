package main

import (
	"context"
	"log/slog"
	"time"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
	"chunkline/cmd/internal/versions"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/s3"
)

type versionsCmd struct {
	List listVersionsCmd `cmd:"" help:"List the file at a path, and all that is kept of earlier ones."`
	Get  getVersionCmd   `cmd:"" help:"Copy one version of a path to a local file, and check its checksum."`
}

// historyFlags name a path at a destination.
type historyFlags struct {
	Path string `arg:"" help:"The file's path within the destination."`

	Dest string `required:"" placeholder:"URL" help:"The destination: s3://BUCKET[/PREFIX], az://CONTAINER[/PREFIX], file:///DIR or a directory's name."`
	storeFlags
	JSON bool `help:"Print JSON."`
}

func (f *historyFlags) history(ctx context.Context, log *slog.Logger) (storage.Store, versions.History, error) {
	if err := chunk.CheckPath(f.Path); err != nil {
		return nil, versions.History{}, config.Usagef("the path %w; give it as it is within --dest, such as db/dump.sql", err)
	}
	url, _, err := config.ParseReceiveDest(f.Dest)
	if err != nil {
		return nil, versions.History{}, err
	}
	dest, err := f.open(url, s3.ObjectOptions{}, false, log)
	if err != nil {
		return nil, versions.History{}, err
	}
	history, err := versions.List(ctx, dest, f.Path)
	return dest, history, err
}

type listVersionsCmd struct{ historyFlags }

func (c *listVersionsCmd) Run(ctx context.Context, log *slog.Logger, out *output.Console) error {
	_, history, err := c.history(ctx, log)
	if err != nil {
		return err
	}
	return output.Print(out.Stdout, c.JSON, history, output.Versions)
}

type getVersionCmd struct {
	historyFlags
	At        string `placeholder:"TIME" help:"Get the newest version created by the end of this day, minute or second: 2026-03-17, '2026-03-17 14:30' in local time, RFC 3339, yesterday or now."`
	VersionID string `name:"version-id" placeholder:"ID" help:"Get the version that is listed with this id or name."`
	Output    string `short:"o" required:"" placeholder:"FILE" help:"The file to write, or - for standard output."`
	Overwrite bool   `help:"Replace the output if it exists."`
}

func (c *getVersionCmd) Run(ctx context.Context, log *slog.Logger, out *output.Console) error {
	// The period's end, so that a date gives that day's version and a listed time the version that it was listed for.
	_, at, err := config.ParsePeriod(c.At, time.Now())
	switch {
	case (c.At == "") == (c.VersionID == ""):
		return config.Usagef("give either --at or --version-id")
	case c.At != "" && err != nil:
		return config.Usagef("--at: %w", err)
	case c.Output == "":
		return config.Usagef("--output: is empty")
	case c.JSON && c.Output == versions.Stdout:
		return config.Usagef("--json: the file itself goes to standard output")
	}
	dest, history, err := c.history(ctx, log)
	if err != nil {
		return err
	}
	var version versions.Version
	if c.At != "" {
		version, err = history.At(at)
	} else {
		version, err = history.Named(c.VersionID)
	}
	if err != nil {
		return err
	}
	got, err := versions.Get(ctx, dest, c.Path, version, versions.Output{Name: c.Output, Overwrite: c.Overwrite, Stdout: out.Stdout})
	if err != nil {
		return err
	}
	if !got.Checked {
		log.Warn("the destination has no checksum for this version, so only its size was checked", "name", version.Name, "origin", version.Origin)
	}
	if c.Output == versions.Stdout {
		return nil
	}
	return output.Print(out.Stdout, c.JSON, got, output.Got)
}
