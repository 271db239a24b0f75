package ledger_test

import (
	"bytes"
	"fmt"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	"chunkline/coordinator/api/wire"
)

// smallFiles returns the entries that publish files number first to first+n, n at a
// time, and deliver their events. Tokens count up, so they are known beforehand.
func (d *driver) smallFiles(first, n int) (entries [][]byte) {
	var wholes, confirms, finishes []*wire.Op
	token := uint64(first / n * (n + 1))
	for i := first; i < first+n; i++ {
		token++
		r := report("a/ABCDEFGHIJKLMNOPQRSTUVWXYZ", "a", 0, int64(i), "a")
		f := r.File
		f.Key.Path = fmt.Sprintf("site-north/camera-%04d/2026/03/14/frames/frame-%09d.jpg", i*617%1000, i)
		f.Source, f.Mtime, f.Mode, f.End.Sha256 = "ingest-host-01", timestamppb.New(start), new(uint32(0o644)), make([]byte, 32)
		wholes = append(wholes, &wire.Op{Kind: &wire.Op_Whole{Whole: &wire.Whole{Report: r, Request: token}}})
		confirms = append(confirms, &wire.Op{Kind: &wire.Op_Confirm{Confirm: &wire.Confirm{Token: token}}})
		finishes = append(finishes, &wire.Op{Kind: &wire.Op_Finish{Finish: &wire.Finish{Token: token, Key: f.Key, Outcome: &wire.Finish_Written{Written: &wire.Written{}}}}})
	}
	notify := []*wire.Op{
		{Kind: &wire.Op_Claim{Claim: &wire.Claim{Request: token + 1, Most: 1}}},
		{Kind: &wire.Op_Finish{Finish: &wire.Finish{Token: token + 1, Outcome: &wire.Finish_Done{Done: &wire.Done{}}}}},
	}
	d.now = d.now.Add(1)
	for _, ops := range [][]*wire.Op{wholes, confirms, finishes, notify} {
		entries = append(entries, d.leader.Stamp(d.ledger, d.now).Entry(&wire.Submission{Worker: "w", Ops: ops}))
	}
	return entries
}

func (d *driver) applyAll(entries [][]byte) {
	for _, entry := range entries {
		if _, err := d.ledger.Apply(entry); err != nil {
			d.Fatal(err)
		}
	}
}

func TestASnapshotIsOfItsMoment(t *testing.T) {
	d := newDriver(t)
	d.applyAll(d.smallFiles(0, 100))
	entries := d.smallFiles(100, 100)
	d.applyAll(entries[:1])
	want, taken := snapshot(t, d.ledger), d.ledger.Snapshot()

	var during, after bytes.Buffer
	written := make(chan error)
	go func() { written <- taken.Write(&during) }()
	d.applyAll(entries[1:])                                              // seals the active paths
	d.apply("", &wire.Op{Kind: &wire.Op_Replay{Replay: &wire.Replay{}}}) // and makes the sealed active
	if err := <-written; err != nil || taken.Write(&after) != nil || !bytes.Equal(during.Bytes(), want) || !bytes.Equal(after.Bytes(), want) {
		t.Errorf("the snapshot changed with the ledger (%v)", err)
	}
}
