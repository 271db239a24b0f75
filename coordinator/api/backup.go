package api

import (
	"bufio"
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
	backupHeader  = backupName + backupVersion + "\n"
	// maxBackupHeader has room for a version of eight bytes.
	maxBackupHeader = len(backupName) + 8 + 1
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
	if _, err := io.WriteString(both, backupHeader); err != nil {
		return err
	}
	if err := snapshot(both); err != nil {
		return err
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}

// ReadBackup checks a backup as it reads it, and copies the snapshot in it to w.
// It takes little memory, and refuses another kind of file at its first line.
// What w was given counts only if there is no error.
func ReadBackup(w io.Writer, backup io.Reader) error {
	in, sum := bufio.NewReaderSize(backup, 64<<10), sha256.New()
	start, err := in.Peek(maxBackupHeader)
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("read the backup: %w", err)
	}
	line, _, _ := bytes.Cut(start, []byte("\n"))
	switch version, named := bytes.CutPrefix(line, []byte(backupName)); {
	case !named || len(line) == maxBackupHeader:
		return errors.New("this is not a file from chunkline cluster backup")
	case string(version) != backupVersion:
		return fmt.Errorf("the backup has format %q and this release reads %s: upgrade", version, backupVersion)
	}
	size, err := io.CopyN(sum, in, int64(len(backupHeader)))
	// Any window may be the last, so its final bytes are held back as the checksum.
	var window []byte
	for both := io.MultiWriter(w, sum); err == nil; {
		window, err = in.Peek(in.Size())
		if size+int64(len(window)) > MaxBackup {
			return errors.New("the backup is larger than 2 GiB")
		}
		copied, copyErr := io.CopyN(both, in, int64(max(0, len(window)-sha256.Size)))
		if copyErr != nil {
			return copyErr
		}
		size, window = size+copied, window[copied:]
	}
	if !errors.Is(err, io.EOF) {
		return fmt.Errorf("read the backup: %w", err)
	}
	if !bytes.Equal(window, sum.Sum(nil)) {
		return errors.New("the backup is damaged or cut short: its checksum does not match")
	}
	return nil
}

// Backup returns a checked backup of the ledger as it is now.
func (c *Client) Backup(ctx context.Context) ([]byte, error) {
	var backup bytes.Buffer
	err := c.withTimeout(BackupTimeout).each(ctx, func(ctx context.Context, node int) error {
		body, err := c.send(ctx, node, get(backupRoute))
		if err != nil {
			return err
		}
		defer body.Close()
		backup.Reset()
		return ReadBackup(io.Discard, io.TeeReader(body, &backup))
	})
	return backup.Bytes(), err
}

// Restore replaces the cluster's ledger with a backup, under a new epoch.
func (c *Client) Restore(ctx context.Context, backup []byte) (Restored, error) {
	return call[Restored](ctx, c.withTimeout(BackupTimeout), message{http.MethodPut, backupRoute, BackupType, backup})
}
