package coordinator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"chunkline/cluster"
	"chunkline/coordinator/api"
	"chunkline/coordinator/ledger"
)

// incomingBackups matches the files in the data directory that hold backups while they are checked.
const incomingBackups = "restore-*.tmp"

// slow gives a route the time that a large backup takes.
func slow(handler func(*coordinator) http.Handler) func(*coordinator) http.Handler {
	return func(c *coordinator) http.Handler {
		next := handler(c)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			control, deadline := http.NewResponseController(w), time.Now().Add(api.BackupTimeout)
			_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline) // the usual ones then hold
			next.ServeHTTP(w, r)
		})
	}
}

func (c *coordinator) backup(w http.ResponseWriter, r *http.Request) {
	var snapshot *ledger.Snapshot
	if c.read(w, r, func(l *ledger.Ledger) { snapshot = l.Snapshot() }) {
		w.Header().Set("Content-Type", api.BackupType)
		w.Header().Set("Cache-Control", "no-store")
		_ = api.WriteBackup(w, snapshot.Write) // the caller has gone
	}
}

func (c *coordinator) restore(w http.ResponseWriter, r *http.Request) {
	l, err := c.receive(r.Body)
	if _, ours := errors.AsType[*fs.PathError](err); ours {
		refuse(w, http.StatusInternalServerError, fmt.Errorf("keep the backup in the data directory while it is checked: %w", err))
		return
	} else if err != nil {
		refuse(w, http.StatusBadRequest, err)
		return
	}
	// The epoch is begun here, once, and reaches every replica as the same bytes.
	l.NewEpoch(randomName(), time.Now())
	status := l.Status()
	if err := c.replace(r.Context(), l); errors.Is(err, errBackupTooNew) {
		refuse(w, http.StatusConflict, err)
		return
	} else if err != nil {
		refuseUnavailable(w, r, err)
		return
	}
	c.Log.Warn("the ledger is restored from a backup", "epoch", status.Epoch)
	respond(w, http.StatusOK, api.Restored{Epoch: status.Epoch, Files: status.Files})
}

var errBackupTooNew = errors.New("not every coordinator supports the backup's ledger format")

// replace gives every replica the ledger l. The cluster's format never falls, since
// its log may hold entries of that format, and it rises only if every member can follow.
func (c *coordinator) replace(ctx context.Context, l *ledger.Ledger) error {
	format, now := c.replica.format(), time.Now()
	if l.Version() < format {
		if _, err := l.Apply(ledger.NewLeader(l, now).Stamp(now).Entry(upgradeTo(format))); err != nil {
			return err
		}
	}
	var state bytes.Buffer
	if err := l.Snapshot().Write(&state); err != nil {
		return err
	}
	replace := func() error { return c.node.Replace(ctx, state.Bytes()) }
	if l.Version() <= format {
		return replace()
	}
	behind, err := c.node.WhenSupported(ctx, l.Version(), replace)
	if err == nil && len(behind) > 0 {
		return fmt.Errorf("%w, which is %d: %s", errBackupTooNew, l.Version(), describeBehind(behind))
	}
	return err
}

// receive returns the ledger in a backup. The checksum comes last, so the backup
// waits on disk until then, and one that is not sound takes no memory.
func (c *coordinator) receive(backup io.Reader) (*ledger.Ledger, error) {
	file, err := os.CreateTemp(c.Node.Dir, incomingBackups)
	if err != nil {
		return nil, err
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }() // the next start removes what is left
	if err := api.ReadBackup(file, backup); err != nil {
		return nil, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	return ledger.Restore(file)
}

// removeIncomingBackups removes those that a crash has left in the data directory.
func removeIncomingBackups(dir string) error {
	names, err := fs.Glob(os.DirFS(dir), incomingBackups)
	for _, name := range names {
		err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
	}
	return err
}

// Recover makes a stopped node the only member of a new cluster, with the ledger
// that it holds under a new epoch. It is for when a majority is lost for good.
func Recover(node cluster.Config) (clusterID string, restored api.Restored, err error) {
	r := newReplica()
	clusterID, err = cluster.Recover(node, r, func() {
		r.with(func(l *ledger.Ledger) {
			l.NewEpoch(randomName(), time.Now())
			status := l.Status()
			restored = api.Restored{Epoch: status.Epoch, Files: status.Files}
		})
	})
	return clusterID, restored, err
}
