package coordinator

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"chunkline/cluster"
	"chunkline/coordinator/api"
	"chunkline/coordinator/internal/ledger"
)

// incomingBackups matches the files in the data directory that hold backups while they are checked.
const incomingBackups = "restore-*.tmp"

// withBackupTimeout extends the server's read and write deadlines to the time that a large backup takes.
func withBackupTimeout(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		control, deadline := http.NewResponseController(w), time.Now().Add(api.BackupTimeout)
		_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline) // on failure the usual deadlines apply
		next.ServeHTTP(w, r)
	}
}

func (c *coordinator) backup(w http.ResponseWriter, r *http.Request) {
	var snapshot *ledger.Snapshot
	if err := c.read(r.Context(), func(l *ledger.Ledger) { snapshot = l.Snapshot() }); err != nil {
		writeError(w, r, err)
		return
	}
	w.Header().Set("Content-Type", api.BackupType)
	w.Header().Set("Cache-Control", "no-store")
	_ = api.WriteBackup(w, snapshot.Write) // fails only if the caller has gone
}

func (c *coordinator) restore(r *http.Request) (restored api.Restored, err error) {
	l, err := c.receive(r.Body)
	if _, local := errors.AsType[*fs.PathError](err); local {
		return restored, api.Errorf(http.StatusInternalServerError, "keep the backup in the data directory while it is checked: %v", err)
	} else if err != nil {
		return restored, api.Errorf(http.StatusBadRequest, "%v", err)
	}
	// The epoch is begun here, once, and reaches every replica as the same bytes.
	restored = beginEpoch(l)
	if err = c.replace(r.Context(), l); err == nil {
		c.Log.Warn("the ledger is restored from a backup", "epoch", restored.Epoch)
	}
	return restored, err
}

func beginEpoch(l *ledger.Ledger) api.Restored {
	l.NewEpoch(cluster.RandomID(), time.Now())
	status := l.Status()
	return api.Restored{Epoch: status.Epoch, Files: status.Files}
}

// replace gives every replica the ledger l. The cluster's format never falls, since
// its log may hold entries of that format, and it rises only if every member can follow.
func (c *coordinator) replace(ctx context.Context, l *ledger.Ledger) error {
	format := c.replica.format()
	if l.Version() < format {
		if _, err := l.Apply(l.Stamp().Entry(upgradeTo(format))); err != nil {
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
		return api.Errorf(http.StatusConflict, "not every coordinator supports the backup's ledger format, which is %d: %s", l.Version(), describeBehind(behind))
	}
	return err
}

// receive returns the ledger in a backup. The checksum comes last, so the backup
// is spooled to disk until it is verified, and a damaged one takes no memory.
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
		r.with(func(l *ledger.Ledger) { restored = beginEpoch(l) })
	})
	return clusterID, restored, err
}
