package ledger_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
)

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

// testdata/v* hold logs and snapshots as each version wrote them, with what the
// API showed of each. They are never regenerated: every release must open them.
func TestEveryVersionOpens(t *testing.T) {
	logs, err := filepath.Glob("testdata/v*/*.log")
	if err != nil || len(logs) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	for _, name := range logs {
		read := func(extension string) []byte { return readSample(t, strings.TrimSuffix(name, "log")+extension) }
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
			got := show(l)
			if want.Status.Kept == (api.Kept{}) { // an older sample lacks the field
				got.Status.Kept = api.Kept{}
			}
			for i := range min(len(got.Files), len(want.Files)) {
				if want.Files[i].LastPublished == nil { // an older sample lacks the field
					got.Files[i].LastPublished = nil
				}
			}
			if want.Status.Kept == (api.Kept{}) { // the same
				got.Status.Kept.KeepForSeconds = 0
			}
			if got.text(t) != want.text(t) {
				t.Errorf("%s opens as %s", name, got.text(t))
			}
		}
	}
}

func TestEveryOperationHasASample(t *testing.T) {
	logs, err := filepath.Glob("testdata/v*/*.log")
	if err != nil {
		t.Fatal(err)
	}
	kinds := (&wire.Op{}).ProtoReflect().Descriptor().Oneofs().ByName("kind")
	sampled := map[protoreflect.FieldDescriptor]bool{}
	for _, name := range logs {
		for log := readSample(t, name); len(log) > 0; {
			entry, n := protowire.ConsumeBytes(log)
			var c wire.Command
			if err := errors.Join(protowire.ParseError(n), proto.Unmarshal(entry, &c)); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			for _, op := range c.Ops {
				sampled[op.ProtoReflect().WhichOneof(kinds)] = true
			}
			log = log[n:]
		}
	}
	for i := range kinds.Fields().Len() {
		if kind := kinds.Fields().Get(i); !sampled[kind] {
			t.Errorf("no log in testdata has the operation %s; add a sample to v%d", kind.Name(), wire.Version)
		}
	}
}

// What the API shows of a ledger lacks the workers, so TestEveryVersionOpens would not notice their loss.
func TestStoredAttendanceOpens(t *testing.T) {
	replayed := ledger.New()
	restored, err := ledger.Restore(bytes.NewReader(readSample(t, "testdata/v4/attendance.snapshot")))
	if err = errors.Join(err, applyLog(replayed, readSample(t, "testdata/v4/attendance.log"))); err != nil {
		t.Fatal(err)
	}
	at := func(second int) int64 { return start.Add(time.Duration(second) * time.Second).UnixNano() }
	want := &wire.Attendance{Workers: []*wire.Attendance_Worker{
		{Id: "a-1", Arrived: at(1)},
		{Id: "b-1", Arrived: at(1), SilentSince: at(1), SeenThen: true, Gone: true},
		{Id: "d-1", Arrived: at(1), SilentSince: at(13), Gone: true},
		{Id: "c-2", Arrived: at(2), Replaces: true},
	}}
	for _, l := range []*ledger.Ledger{replayed, restored} {
		if got, _ := l.Attendance(); !proto.Equal(got, want) {
			t.Errorf("the workers are %v, want %v", got, want)
		}
	}
}

func readSample(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

type shown struct {
	Status api.Status
	Files  []api.File
}

func show(l *ledger.Ledger) shown {
	s := shown{Status: l.Status()}
	for _, g := range list(l, api.Query{Limit: 1000}).Files {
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

func list(l *ledger.Ledger, q api.Query) api.Page {
	listing := ledger.NewListing(q)
	for !listing.Advance(l, 3) {
	}
	return listing.Page
}
