package api

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// A backup is the line "chunkline backup 1", a snapshot of the ledger, and the
// SHA-256 of both.
const (
	backupName    = "chunkline backup "
	backupVersion = "1"
)

// The limits on moving a backup.
const (
	MaxBackup     = 2<<30 - 1
	BackupTimeout = 15 * time.Minute
)

// BackupType is the media type of a backup.
const BackupType = "application/octet-stream"

const backupRoute = "/v1/cluster/backup"

// WriteBackup writes a backup of the ledger that snapshot writes.
func WriteBackup(w io.Writer, snapshot func(io.Writer) error) error {
	sum := sha256.New()
	both := io.MultiWriter(w, sum)
	if _, err := io.WriteString(both, backupName+backupVersion+"\n"); err != nil {
		return err
	}
	if err := snapshot(both); err != nil {
		return err
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}

// OpenBackup checks a backup, and returns the snapshot in it.
func OpenBackup(backup []byte) (snapshot []byte, err error) {
	line, rest, _ := bytes.Cut(backup, []byte("\n"))
	version, named := bytes.CutPrefix(line, []byte(backupName))
	switch {
	case !named || len(version) > 8:
		return nil, errors.New("this is not a file from chunkline cluster backup")
	case string(version) != backupVersion:
		return nil, fmt.Errorf("the backup has format %q and this release reads %s: upgrade", version, backupVersion)
	}
	if len(rest) >= sha256.Size {
		if sum := sha256.Sum256(backup[:len(backup)-sha256.Size]); bytes.HasSuffix(rest, sum[:]) {
			return rest[:len(rest)-sha256.Size], nil
		}
	}
	return nil, errors.New("the backup is damaged or cut short: its checksum does not match")
}

// Backup returns a checked backup of the ledger as it is now.
func (c *Client) Backup(ctx context.Context) (backup []byte, err error) {
	c = c.patient(BackupTimeout)
	err = c.each(ctx, func(ctx context.Context, node int) error {
		body, err := c.send(ctx, node, http.MethodGet, backupRoute, "", nil)
		if err != nil {
			return err
		}
		defer body.Close()
		if backup, err = io.ReadAll(io.LimitReader(body, MaxBackup)); err == nil {
			_, err = OpenBackup(backup)
		}
		return err
	})
	return backup, err
}

// Restore replaces the cluster's ledger with a backup, under a new epoch.
func (c *Client) Restore(ctx context.Context, backup []byte) (restored Restored, err error) {
	c = c.patient(BackupTimeout)
	err = c.each(ctx, func(ctx context.Context, node int) (err error) {
		restored, err = decode[Restored](c.send(ctx, node, http.MethodPut, backupRoute, BackupType, backup))
		return err
	})
	return restored, err
}
