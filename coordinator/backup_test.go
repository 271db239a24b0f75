package coordinator_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/coordinator"
	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
)

func (c *testCluster) restore(client *api.Client, backup []byte) (restored api.Restored) {
	c.Helper()
	await(c.T, "the restore", func() (err error) {
		restored, err = client.Restore(c.Context(), backup)
		return err
	})
	return restored
}

// A new epoch grants nothing for the length of a lease.
func shortLease(config *coordinator.Config) { config.Settings.Lease = 4 * time.Second }

// wantFreshEpoch checks that old is dismissed, and that no token up to last is given again.
func (c *testCluster) wantFreshEpoch(old *worker, last uint64) {
	c.Helper()
	await(c.T, "the old worker to be dismissed", func() error {
		if _, err := old.link.Submit(c.Context(), confirm(last)); !errors.Is(err, wire.ErrNewEpoch) {
			return fmt.Errorf("its call gives %w", err)
		}
		return nil
	})
	w := join(c.T, c.api, "new")
	w.stage("fresh", 1)
	var tasks []*wire.Task
	request := uint64(0)
	await(c.T, "a lease", func() error {
		request++
		if tasks = w.submit(claim(request)).Tasks; len(tasks) == 0 {
			return errors.New("there is none")
		}
		return nil
	})
	if tasks[0].Token <= last {
		c.Errorf("token %d is given after %d", tasks[0].Token, last)
	}
}

func TestRestoreBeginsOneEpochOnAllNodes(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, shortLease)
	w := join(t, c.api, "old")
	w.publish(report("kept", 1))
	follower := c.client(c.others(c.leader())[0])
	var backup []byte
	await(t, "a backup", func() (err error) {
		backup, err = follower.Backup(t.Context())
		return err
	})
	last := w.lease(whole(report("forgotten", 2), 2)).Token
	await(t, "a heartbeat", func() error {
		_, err := w.link.Heartbeat(t.Context(), &wire.Beat{Epoch: w.terms.Epoch, Worker: w.name})
		return err
	})

	restored := c.restore(follower, backup)
	for _, n := range c.nodes {
		await(t, n.config.Node.ID+" to lead", func() error {
			if got, err := c.api.TransferLeader(t.Context(), n.config.Node.ID); err != nil || got.Leader != n.config.Node.ID {
				return fmt.Errorf("%+v: %w", got, err)
			}
			return nil
		})
		s := c.status("a leader", func(s api.Status) bool { return s.Leader != "" })
		if s.Epoch != restored.Epoch || s.Files != (api.Counts{Published: 1}) || len(s.Workers) > 0 {
			t.Errorf("after the restore of %+v the status is %+v", restored, s)
		}
	}
	c.wantFreshEpoch(w, last)
}

func TestRecoveredMinorityGivesNoFencingTokenTwice(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, shortLease)
	w := join(t, c.api, "old")
	w.publish(report("kept", 1))
	survivor := c.leader()
	c.kill(survivor)
	last := w.lease(whole(report("forgotten", 2), 2)).Token
	for _, n := range c.others(survivor) {
		c.kill(n)
	}
	config := survivor.config.Node
	config.Log = survivor.config.Log
	_, restored, err := coordinator.Recover(config)
	if err != nil || restored.Files != (api.Counts{Published: 1}) {
		t.Fatalf("Recover gives %+v, %v", restored, err)
	}
	survivor.start(t)
	c.wantFreshEpoch(w, last)
}

// The sample holds the published path "kept". It must never be made again.
func TestBackupOfFormat1IsReadAndADamagedOneIsNot(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	sample := must(os.ReadFile("testdata/format1.backup"))(t)
	c.restore(c.api, sample)

	flipped := slices.Clone(sample)
	flipped[len(flipped)/2] ^= 1
	var noLedger bytes.Buffer
	check(t, api.WriteBackup(&noLedger, func(io.Writer) error { return nil }))
	c.leader()
	for _, bad := range []struct {
		backup []byte
		want   string
	}{
		{nil, "not a file from"},
		{sample[:20], "cut short"},
		{flipped, "damaged"},
		{bytes.Replace(sample, []byte("backup 1"), []byte("backup 2"), 1), "upgrade"},
		{noLedger.Bytes(), "read snapshot header"},
	} {
		status, body := c.nodes[0].ask(t, http.MethodPut, "/v1/cluster/backup", string(bad.backup), nil)
		if status != http.StatusBadRequest || !strings.Contains(body, bad.want) {
			t.Errorf("got %d %s, want %q", status, body, bad.want)
		}
	}
	if got := must(c.api.File(t.Context(), "kept"))(t); got.State != api.Published {
		t.Errorf("the path is %+v", got)
	}
}
