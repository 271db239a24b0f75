package coordinator_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"chunkline/coordinator"
	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
)

const (
	fewPaths        = 5
	perRound        = 20 // generations; a report costs more for each that its path has unfinished
	roundsPerEntry  = 10
	snapshotEntries = 20
)

// Each round announces some generations, publishes the last and takes their
// events. That needs the two tokens beforehand: with one worker, they count up.
func TestLogAndSnapshotLevelOff(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, func(config *coordinator.Config) {
		config.Node.SnapshotEntries, config.Node.ElectionTimeout = snapshotEntries, 50*time.Millisecond
	})
	n, epoch := c.nodes[0], join(t, c.api, "w").terms.Epoch
	service := wire.NewWorkerServiceClient(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, "http://"+n.listen)
	sent := 0
	sendUpTo := func(total int) footprint {
		for sent < total {
			s := &wire.Submission{Version: wire.Version, Epoch: epoch, Worker: "w"}
			for range roundsPerEntry {
				round := uint64(sent/perRound + 1)
				token := 2*round - 1
				var r *wire.Report
				for range perRound {
					sent++
					r = report(fmt.Sprint("p", round%fewPaths), sent)
					s.Ops = append(s.Ops, &wire.Op{Kind: &wire.Op_Report{Report: &wire.Report{File: r.File}}})
				}
				s.Ops = append(s.Ops, whole(r, token), confirm(token), written(token, r.File.Key),
					&wire.Op{Kind: &wire.Op_Claim{Claim: &wire.Claim{Request: token + 1, Most: 1}}},
					&wire.Op{Kind: &wire.Op_Finish{Finish: &wire.Finish{Token: token + 1, Outcome: &wire.Finish_Done{Done: &wire.Done{}}}}})
			}
			for i, result := range must(service.Submit(t.Context(), s))(t).Results {
				if s.Ops[i].GetConfirm() != nil && !result.Confirmed {
					t.Fatalf("a generation before %d was not leased as expected: %v", sent, result)
				}
			}
		}
		return c.footprint(n)
	}

	// The ledger remembers a hash of each of the last 65,536 generations that have ended.
	early, late := sendUpTo(70_000), sendUpTo(140_000)
	t.Logf("after 70,000 generations %+v, after 140,000 %+v", early, late)
	if late.snapshot > early.snapshot*5/4 {
		t.Errorf("the snapshot grew from %d bytes to %d", early.snapshot, late.snapshot)
	}
	if f := must(c.api.File(t.Context(), "p0"))(t); f.State != api.Published || f.ID != "g140000" {
		t.Errorf("after a restart p0 is %+v", f.Generation)
	}
}

type footprint struct {
	entries  uint64
	snapshot int64
}

// footprint waits until the node has cut its log back to its bound and keeps
// two snapshots at most. The log can be opened only while the node is stopped.
func (c *testCluster) footprint(n *node) (f footprint) {
	dir := n.config.Node.Dir
	await(c.T, "the log to be cut back", func() error {
		time.Sleep(10 * n.config.Node.ElectionTimeout) // a node that has run for less may not have looked at its log
		n.stop()
		defer c.leader()
		defer n.start(c.T)
		log := must(raftboltdb.NewBoltStore(filepath.Join(dir, "raft.db")))(c.T)
		defer log.Close()
		f.entries = must(log.LastIndex())(c.T) - must(log.FirstIndex())(c.T) + 1
		snapshots := must(filepath.Glob(filepath.Join(dir, "snapshots", "*", "state.bin")))(c.T)
		if len(snapshots) == 0 {
			return errors.New("no snapshot")
		}
		var sizes []int64
		for _, name := range snapshots {
			sizes = append(sizes, must(os.Stat(name))(c.T).Size())
		}
		if f.snapshot = slices.Max(sizes); f.entries > 2*snapshotEntries || len(snapshots) > 2 {
			return fmt.Errorf("%d entries and %d snapshots", f.entries, len(snapshots))
		}
		return nil
	})
	return f
}
