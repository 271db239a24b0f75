package ledger_test

import (
	"bytes"
	"path"
	"strings"
	"testing"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/leader"
	"chunkline/coordinator/internal/ledger"
	"chunkline/source/chunk"
)

const lease = 10 * time.Second

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// driver is a cluster of one node, with a clock that a test moves.
type driver struct {
	testing.TB
	ledger  *ledger.Ledger
	leader  *leader.Leader
	now     time.Time
	entries [][]byte
	request uint64
}

func newDriver(tb testing.TB) *driver {
	d := &driver{TB: tb, ledger: ledger.New(), now: start}
	d.leader = leader.New(d.ledger, d.now)
	d.apply("", configure(defaults()))
	return d
}

func defaults() *wire.Settings {
	return &wire.Settings{
		Lease: int64(lease), ExpireAfter: int64(time.Hour), ForgetAfter: int64(24 * time.Hour),
		MaxClockAhead: int64(time.Hour), MaxUnfinished: 1000, MaxPaths: 1000, StuckAfter: int64(time.Minute),
	}
}

func configure(s *wire.Settings) *wire.Op {
	return &wire.Op{Kind: &wire.Op_Configure{Configure: &wire.Configure{Settings: s, Seed: "e"}}}
}

func (d *driver) commit(s *wire.Submission) *wire.Reply {
	entry := d.leader.Stamp(d.ledger, d.now).Entry(s)
	d.entries = append(d.entries, entry)
	reply, err := d.ledger.Apply(entry)
	if err != nil {
		d.Fatal(err)
	}
	return reply
}

func (d *driver) apply(worker string, op *wire.Op) *wire.Result {
	return d.commit(&wire.Submission{Worker: worker, Ops: []*wire.Op{op}}).Results[0]
}

// pass lets time pass, with a reader at the end of the one partition or none.
func (d *driver) pass(duration time.Duration, caughtUp bool) {
	for end := d.now.Add(duration); d.now.Before(end); d.now = d.now.Add(time.Second) {
		beat := &wire.Beat{Epoch: d.ledger.Status().Epoch, Worker: "reader", Partitions: 1, Readings: []*wire.Beat_Reading{{CaughtUp: caughtUp}}}
		d.leader.Heartbeat(d.ledger, beat, d.now)
		if due := d.leader.Tick(d.ledger, d.now); due != nil {
			d.commit(due)
		}
	}
}

func snapshot(tb testing.TB, l *ledger.Ledger) []byte {
	tb.Helper()
	var out bytes.Buffer
	if err := l.Snapshot().Write(&out); err != nil {
		tb.Fatal(err)
	}
	return out.Bytes()
}

// key reads "path/id". Generations are created at once, so that ids order them, but for a
// second's delay with each plus sign after the id.
func key(name string) *wire.Key {
	dir, id := path.Split(name)
	if dir == manifestName+"/" {
		dir = chunk.ManifestPath(mirrorPrefix)
	}
	delay := time.Duration(strings.Count(id, "+")) * time.Second
	return wire.NewKey(chunk.Generation{Path: path.Clean(dir), ID: strings.TrimRight(id, "+"), Created: start.Add(delay)})
}

// report describes chunks of one byte each, from the given index on, at offsets
// from the given one on.
func report(name, content string, first, offset int64, chunks string) *wire.Report {
	r := &wire.Report{File: &wire.File{Key: key(name), ChunkSize: 1, Size: new(int64(len(content)))}}
	if chunks == "" {
		return r
	}
	e := &wire.Extent{First: first, Origin: &wire.Origin{Topic: "t", First: offset, Last: offset + int64(len(chunks)) - 1}}
	for i := range len(chunks) {
		e.Crcs = append(e.Crcs, chunk.Checksum([]byte{chunks[i]}))
	}
	if r.Extents = []*wire.Extent{e}; e.End() == int64(len(content)) {
		r.File.End = &wire.End{Chunks: e.End(), Crc: chunk.Checksum([]byte(content))}
	}
	return r
}
