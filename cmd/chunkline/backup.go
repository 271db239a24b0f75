package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"chunkline/cluster"
	"chunkline/cmd/internal/text"
	"chunkline/coordinator"
	"chunkline/coordinator/api"
)

type backupCmd struct {
	File string `arg:"" help:"The file to write, or - for standard output."`
	coordinatorFlags
}

func (c *backupCmd) Run(ctx context.Context, terminal *console) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	// This finds a node that answers, as a frozen one would be given a backup's time.
	if _, err := client.Status(ctx); err != nil {
		return err
	}
	backup, err := client.Backup(ctx)
	if err != nil {
		return err
	}
	if c.File == "-" {
		_, err := terminal.stdout.Write(backup)
		return err
	}
	if err := replaceFile(c.File, backup); err != nil {
		return fmt.Errorf("write the backup: %w", err)
	}
	terminal.result(fmt.Sprintf("saved %s to %s", byteSize(len(backup)), text.Safe(c.File)))
	return nil
}

// replaceFile leaves an earlier file whole until the new one is on disk.
func replaceFile(name string, data []byte) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", name)
	}
	file, err := os.CreateTemp(filepath.Dir(name), "."+filepath.Base(name)+".*")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

type restoreCmd struct {
	File string `arg:"" help:"A file from chunkline cluster backup, or - for standard input."`
	changeFlags
}

func (c *restoreCmd) Run(ctx context.Context, log *slog.Logger, terminal *console) error {
	backup, err := c.read()
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	var restored api.Restored
	if err := c.withLeader(ctx, log, func(ctx context.Context, client *api.Client, _ api.Cluster) (err error) {
		restored, err = client.Restore(ctx, backup)
		return err
	}); err != nil {
		return err
	}
	if c.JSON {
		return printJSON(terminal.stdout, restored)
	}
	terminal.result("restored " + showRestored(restored))
	return nil
}

// read returns the backup if it is sound. A regular file is checked before any
// of it is kept, and a stream is refused at its first line if it is no backup.
func (c *restoreCmd) read() (_ []byte, err error) {
	file := os.Stdin
	if c.File != "-" {
		if file, err = os.Open(c.File); err != nil {
			return nil, errors.Unwrap(err) // the caller names the file
		}
		defer file.Close()
	}
	var backup bytes.Buffer
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && c.File != "-" {
		if err := api.ReadBackup(io.Discard, io.NewSectionReader(file, 0, info.Size())); err != nil {
			return nil, err
		}
		backup.Grow(int(info.Size()))
	}
	err = api.ReadBackup(io.Discard, io.TeeReader(file, &backup))
	return backup.Bytes(), err
}

func showRestored(r api.Restored) string {
	f := r.Files
	return fmt.Sprintf("%d published, %d unfinished and %d failed files, in epoch %s", f.Published, f.Receiving+f.Merging, f.Failed, text.Safe(r.Epoch))
}

// recoverCmd names its flags as the coordinator does, and so takes the top-level keys of its configuration.
type recoverCmd struct {
	ID      string `required:"" placeholder:"ID" help:"The surviving node's name."`
	DataDir string `required:"" type:"path" placeholder:"DIR" help:"Its data directory. The node must be stopped."`
	Peers   list   `required:"" placeholder:"ID=HOST:PORT,..." help:"Its --peers, of which only its own address is kept."`
}

func (c *recoverCmd) Run(log *slog.Logger, terminal *console) error {
	peers, err := cluster.ParsePeers(c.Peers)
	if err != nil {
		return usagef("--peers: %w", err)
	}
	id, restored, err := coordinator.Recover(cluster.Config{ID: c.ID, Dir: c.DataDir, Peers: peers, Log: log})
	if err != nil {
		return err
	}
	terminal.result("recovered " + showRestored(restored))
	terminal.result(fmt.Sprintf("%s is now the only member of cluster %s: start it, then add the others on empty data directories", c.ID, id))
	return nil
}
