package ledger_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledger"
	"chunkline/source/chunk"
)

func (d *driver) claim() []*wire.Task {
	d.request++
	return d.apply("w", &wire.Op{Kind: &wire.Op_Claim{Claim: &wire.Claim{Request: d.request, Most: 8}}}).Tasks
}

func (d *driver) publish(name string, offset int64) {
	d.request++
	task := d.apply("w", &wire.Op{Kind: &wire.Op_Whole{Whole: &wire.Whole{Report: report(name, "abc", 0, offset, "abc"), Request: d.request}}}).Tasks[0]
	d.commit(&wire.Submission{Worker: "w", Ops: []*wire.Op{
		{Kind: &wire.Op_Confirm{Confirm: &wire.Confirm{Token: task.Token}}},
		{Kind: &wire.Op_Finish{Finish: &wire.Finish{Token: task.Token, Outcome: &wire.Finish_Written{Written: &wire.Written{}}}}},
	}})
}

func TestOldestPathsAreForgottenByCount(t *testing.T) {
	d, settings := newDriver(t), defaults()
	settings.MaxPaths = 2
	d.apply("", configure(settings))
	for _, name := range []string{"c/1", "a/1", "b/1"} {
		d.pass(lease/10, false)
		d.publish(name, 0)
	}
	page := d.ledger.Files(api.Query{Limit: 10})
	if len(page.Files) != 2 || page.Files[0].Path != "a" || page.Files[1].Path != "b" || d.ledger.Status().Files.Published != 2 {
		t.Errorf("remembered: %+v", page.Files)
	}
}

// The file is all in one segment, and claims more parts than S3 allows.
func TestPartPlansAreLegal(t *testing.T) {
	for _, size := range []int64{60e9, chunk.MaxFileSize} {
		const chunkSize = 5 << 20
		d := newDriver(t)
		chunks := (size + chunkSize - 1) / chunkSize
		f := &wire.File{Key: key("a/1"), ChunkSize: chunkSize, Size: &size, Stripe: 1, End: &wire.End{Chunks: chunks}}
		all := &wire.Extent{Crcs: make([]uint64, chunks), Origin: &wire.Origin{}} // CRCs of 0 add up to 0
		d.apply("w", &wire.Op{Kind: &wire.Op_Segment{Segment: &wire.Segment{Name: "s1.e.0.w.1", Reports: []*wire.Report{{File: f, Extents: []*wire.Extent{all}}}}}})
		d.apply("w", &wire.Op{Kind: &wire.Op_Upload{Upload: &wire.Upload{Key: f.Key, Id: "u"}}})

		plan := &wire.Merge{More: true}
		for plan.More {
			task := d.claim()[0]
			plan = task.Merge
			s := &wire.Submission{Worker: "w"}
			for _, p := range plan.Parts {
				if p.Etag == "" {
					s.Ops = append(s.Ops, &wire.Op{Kind: &wire.Op_Part{Part: &wire.Part{Report: &wire.Report{File: f}, Upload: "u", Number: p.Number, Etag: "x"}}})
				}
			}
			s.Ops = append(s.Ops, &wire.Op{Kind: &wire.Op_Finish{Finish: &wire.Finish{Token: task.Token}}})
			d.commit(s)
		}
		var sum int64
		for i, p := range plan.Parts {
			if sum += p.Size; p.Number != int32(i+1) || p.Size > 5<<30 || i < len(plan.Parts)-1 && (p.Size < 5<<20 || p.Size != plan.Parts[0].Size) {
				t.Fatalf("%d bytes: part %d has %d", size, p.Number, p.Size)
			}
		}
		if sum != size || len(plan.Parts) > 10_000 {
			t.Errorf("%d bytes became %d in %d parts", size, sum, len(plan.Parts))
		}
	}
}

func TestAStreamPastTheLastStripeFails(t *testing.T) {
	d := newDriver(t)
	f := &wire.File{Key: key("a/1"), ChunkSize: 5 << 20, Stripe: 1}
	for index, want := range map[int64]api.State{9_999: api.Receiving, 10_000: api.Failed} {
		f.Key.Path = fmt.Sprint(index)
		d.apply("w", &wire.Op{Kind: &wire.Op_Report{Report: &wire.Report{File: f, Extents: []*wire.Extent{{First: index, Crcs: []uint64{1}, Origin: &wire.Origin{}}}}}})
		if got, _ := d.ledger.File(f.Key.Path); got.State != want || want == api.Failed && !strings.Contains(got.Reason, "10000 stripes") {
			t.Errorf("chunk %d: %s, %q", index, got.State, got.Reason)
		}
	}
}

func TestNewerFormatsAreRefused(t *testing.T) {
	entry, err := proto.Marshal(&wire.Command{Version: wire.Version + 1})
	if err != nil {
		t.Fatal(err)
	}
	_, applying := ledger.New().Apply(entry)
	// A snapshot's header, too, has its version as field 1.
	_, restoring := ledger.Restore(bytes.NewReader(protowire.AppendBytes(nil, entry)))
	for _, err := range []error{applying, restoring} {
		if err == nil || !strings.Contains(err.Error(), "upgrade this node") {
			t.Errorf("got %v", err)
		}
	}
}

func TestATruncatedSnapshotIsRefused(t *testing.T) {
	d := newDriver(t)
	d.publish("a/1", 0)
	d.publish("b/1", 3)
	whole := snapshot(t, d.ledger)
	for size := range whole {
		if _, err := ledger.Restore(bytes.NewReader(whole[:size])); err == nil {
			t.Fatalf("%d of %d bytes restore", size, len(whole))
		}
	}
}

// testdata/v1 holds logs and snapshots as version 1 wrote them, with what the
// API showed of each. They are never regenerated: every release must open them.
func TestVersion1Opens(t *testing.T) {
	logs, err := filepath.Glob("testdata/v1/*.log")
	if err != nil || len(logs) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	for _, name := range logs {
		read := func(extension string) []byte {
			data, err := os.ReadFile(strings.TrimSuffix(name, "log") + extension)
			if err != nil {
				t.Fatal(err)
			}
			return data
		}
		replayed := ledger.New()
		if err := applyLog(replayed, read("log")); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		restored, err := ledger.Restore(bytes.NewReader(read("snapshot")))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		var want shown
		if err := json.Unmarshal(read("json"), &want); err != nil {
			t.Fatal(err)
		}
		for _, l := range []*ledger.Ledger{replayed, restored} {
			if got := show(l); got.text(t) != want.text(t) {
				t.Errorf("%s opens as %s", name, got.text(t))
			}
		}
	}
}

type shown struct {
	Status api.Status
	Files  []api.File
}

func show(l *ledger.Ledger) shown {
	s := shown{Status: l.Status()}
	for _, g := range l.Files(api.Query{Limit: 1000}).Files {
		f, _ := l.File(g.Path)
		s.Files = append(s.Files, f)
	}
	return s
}

func (s shown) text(tb testing.TB) string {
	data, err := json.Marshal(s)
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

// applyLog applies entries that are each preceded by their length.
func applyLog(l *ledger.Ledger, log []byte) error {
	for len(log) > 0 {
		entry, n := protowire.ConsumeBytes(log)
		if n < 0 {
			return protowire.ParseError(n)
		}
		if _, err := l.Apply(entry); err != nil {
			return err
		}
		log = log[n:]
	}
	return nil
}

// logOf leaves out the entries that only mark the passing of time, unless they end a run of such.
func logOf(tb testing.TB, entries [][]byte) (log []byte) {
	empty := func(i int) bool {
		var c wire.Command
		if err := proto.Unmarshal(entries[i], &c); err != nil {
			tb.Fatal(err)
		}
		return len(c.Ops) == 0
	}
	for i, entry := range entries {
		if !empty(i) || i == len(entries)-1 || !empty(i+1) {
			log = protowire.AppendBytes(log, entry)
		}
	}
	return log
}

// FuzzApply checks that no log makes the ledger panic, or leaves it in a state
// that does not survive a snapshot.
func FuzzApply(f *testing.F) {
	for _, name := range transcripts(f) {
		_, _, d := perform(f, name)
		f.Add(logOf(f, d.entries))
	}
	f.Fuzz(func(t *testing.T, log []byte) {
		l := ledger.New()
		_ = applyLog(l, log) // an entry that cannot be read changes nothing
		data := snapshot(t, l)
		restored, err := ledger.Restore(bytes.NewReader(data))
		if err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(snapshot(t, restored), data) || show(restored).text(t) != show(l).text(t) {
			t.Fatalf("restored as %s, from %s", show(restored).text(t), show(l).text(t))
		}
	})
}
