package coordinator

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"time"

	"chunkline/cluster"
	"chunkline/coordinator/api"
	"chunkline/coordinator/ledger"
)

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
	state, restored, err := renew(r.Body)
	if err != nil {
		refuse(w, http.StatusBadRequest, err)
		return
	}
	if err := c.node.Replace(r.Context(), state); err != nil {
		refuseUnavailable(w, r, err)
		return
	}
	c.Log.Warn("the ledger is restored from a backup", "epoch", restored.Epoch)
	respond(w, http.StatusOK, restored)
}

// renew turns a backup into the snapshot of a ledger with a new epoch. So the
// epoch is begun once, and reaches every replica as the same bytes.
func renew(backup io.Reader) (state []byte, _ api.Restored, err error) {
	data, err := io.ReadAll(backup)
	if err != nil {
		return nil, api.Restored{}, fmt.Errorf("read the backup: %w", err)
	}
	if data, err = api.OpenBackup(data); err != nil {
		return nil, api.Restored{}, err
	}
	l, err := ledger.Restore(bytes.NewReader(data))
	if err != nil {
		return nil, api.Restored{}, err
	}
	l.NewEpoch(randomName(), time.Now())
	renewed, status := bytes.NewBuffer(make([]byte, 0, len(data))), l.Status()
	err = l.Snapshot().Write(renewed)
	return renewed.Bytes(), api.Restored{Epoch: status.Epoch, Files: status.Files}, err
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
