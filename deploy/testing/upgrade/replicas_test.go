//go:build upgrade

package upgrade

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"google.golang.org/protobuf/proto"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledgertest"
	"chunkline/deploy/testing/rig"
)

// Running replicas cannot be stopped at the same entry, so they are compared through
// the log. Each in turn leads and gives a backup, which is all of its state. In the end
// the log is replayed from its start, and every such sample must be, byte for byte, the
// state after some entry. That entry is the replica's last, as the state holds its time.

// sample is the state that one replica had at one moment.
type sample struct{ of, sum string }

// sampleReplica records a replica's state, whose ledger must have the given format.
func (p *pipeline) sampleReplica(c *rig.Coordinator, step string, format uint32) {
	p.t.Helper()
	var backup []byte
	p.await("a backup from "+c.ID, func() error {
		before, err := p.API.TransferLeader(p.ctx, c.ID)
		if err != nil {
			return err
		}
		if backup, err = p.API.Backup(p.ctx); err != nil {
			return err
		}
		after, err := p.API.Cluster(p.ctx)
		if err == nil && (before.Leader != c.ID || after.Leader != c.ID) {
			return fmt.Errorf("%q led before it and %q after it", before.Leader, after.Leader)
		}
		return err
	})
	var snapshot bytes.Buffer
	must(p.t, api.ReadBackup(&snapshot, bytes.NewReader(backup)))
	l, err := ledgertest.Restore(bytes.NewReader(snapshot.Bytes()))
	must(p.t, err)
	of := fmt.Sprintf("%s (%s), %s", c.ID, p.runs[c].name, step)
	if l.Version() != format {
		p.t.Fatalf("%s: the ledger has format %d, want %d", of, l.Version(), format)
	}
	p.samples = append(p.samples, sample{of, fmt.Sprintf("%x", sha256.Sum256(snapshot.Bytes()))})
}

// compareReplicas reads the log of a node that has kept all of it, and checks the samples.
// It also checks that both releases reach the same state after every entry of the released format.
func (p *pipeline) compareReplicas(c *rig.Coordinator) {
	p.t.Helper()
	p.lead(c) // so it has every entry
	must(p.t, c.Stop(stopLimit))
	entries := p.readLog(c)
	switchTo := func(format uint32) int {
		return slices.IndexFunc(entries, func(entry []byte) bool {
			var command wire.Command
			must(p.t, proto.Unmarshal(entry, &command))
			return command.Version == format
		})
	}
	began, upgrade := switchTo(releasedFormat), switchTo(wire.Version)

	states, complaint := p.replay(current, entries)
	if len(states) != len(entries) {
		p.t.Fatalf("the current ledger applied %d of %d entries: %s", len(states), len(entries), complaint)
	}
	releasedStates, complaint := p.replay(released, entries)
	if len(releasedStates) != upgrade || !strings.Contains(complaint, "upgrade this node") {
		p.t.Fatalf("the released ledger applied %d entries, want it to stop at %d: %s", len(releasedStates), upgrade, complaint)
	}
	for i, state := range releasedStates {
		if i >= began && state != states[i] {
			var command wire.Command
			must(p.t, proto.Unmarshal(entries[i], &command))
			p.t.Errorf("the releases first differ after entry %d: %v", i, &command)
			break
		}
	}
	previous := 0
	for _, s := range p.samples {
		at := slices.Index(states, s.sum)
		if at < previous {
			p.t.Errorf("%s: the log does not lead to this replica's state", s.of)
		}
		previous = max(previous, at)
	}
	p.t.Logf("compared %d samples with a log of %d entries, %d of them before the upgrade", len(p.samples), len(entries), upgrade)
}

// readLog returns the ledger's entries from the log of a stopped node.
func (p *pipeline) readLog(c *rig.Coordinator) (entries [][]byte) {
	p.t.Helper()
	log, err := raftboltdb.NewBoltStore(filepath.Join(c.DataDir, "raft.db"))
	must(p.t, err)
	defer log.Close()
	last, err := log.LastIndex()
	must(p.t, err)
	for index := uint64(1); index <= last; index++ {
		var entry raft.Log
		must(p.t, log.GetLog(index, &entry))
		if entry.Type == raft.LogCommand {
			entries = append(entries, entry.Data)
		}
	}
	return entries
}

// replay returns the checksum of a release's ledger after each entry that it could apply, and why it stopped.
func (p *pipeline) replay(r release, entries [][]byte) (states []string, complaint string) {
	p.t.Helper()
	input, err := json.Marshal(entries)
	must(p.t, err)
	var stderr strings.Builder
	command := exec.CommandContext(p.ctx, r.replay)
	command.Stdin, command.Stderr = bytes.NewReader(input), &stderr
	output, err := command.Output()
	return strings.Fields(string(output)), fmt.Sprint(stderr.String(), err)
}
