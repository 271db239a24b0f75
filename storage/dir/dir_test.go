package dir_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/dir"
)

// folder is a marked directory.
type folder struct {
	*testing.T
	*dir.Directory
	root  string
	token uint64
}

func unmarked(t *testing.T, root string) *dir.Directory {
	return must(dir.Open("file://" + root))(t)
}

func marked(t *testing.T, root string) *dir.Directory {
	d := unmarked(t, root)
	must(d.Setup(t.Context()))(t)
	return d
}

// checked returns what the doctor says of the directory.
func checked(t *testing.T, root string) storage.Check {
	return unmarked(t, root).Check(t.Context(), storage.Use{Publishes: true, Stages: true})[0]
}

func newFolder(t *testing.T) *folder {
	root := t.TempDir()
	return &folder{T: t, Directory: marked(t, root), root: root}
}

func (f *folder) at(path string) string { return filepath.Join(f.root, path) }

func (f *folder) begin(v version) (storage.Draft, error) {
	f.token++
	return f.Begin(f.Context(), storage.Lease{Epoch: "e", Token: f.token}, v.Write(&storage.Object{})) // over whatever is there
}

// filled returns a draft that is ready to be published.
func (f *folder) filled(v version) storage.Draft {
	f.Helper()
	draft := must(f.begin(v))(f.T)
	f.Cleanup(draft.Close)
	check(f.T, draft.Append(f.Context(), content(v.Data)))
	return draft
}

func (f *folder) publish(v version) {
	f.Helper()
	check(f.T, f.filled(v).Publish(f.Context()))
	f.want(v)
}

func (f *folder) stat(path string) *storage.Object { return must(f.Stat(f.Context(), path))(f.T) }

func (f *folder) want(v version) {
	f.Helper()
	wantPublished(f.T, f.Directory, v)
	if o := f.stat(v.Path); o.Generation.Compare(v.Generation) != 0 || *o.CRC != chunk.Checksum(v.Data) {
		f.Fatalf("a stat of %q finds %+v, want generation %s", v.Path, o, v.ID)
	}
	if !bytes.Equal(must(os.ReadFile(f.at(v.Path)))(f.T), v.Data) {
		f.Fatalf("%q does not hold the bytes of generation %s", v.Path, v.ID)
	}
}

func TestOpen(t *testing.T) {
	for url, want := range map[string]string{
		"file:///srv/in": "file:///srv/in", "file:///srv//in/": "file:///srv/in", "file:///a b/%20#?": "file:///a b/%20#?",
		"file://srv/in": "", "file:srv": "", "file:///": "", "file:///srv/..": "",
	} {
		if d, err := dir.Open(url); (err != nil) != (want == "") || err == nil && d.String() != want {
			t.Errorf("%s: got %v, %v; want %q", url, d, err, want)
		}
	}
}

func TestDirectoryTakesAnyNameAndSize(t *testing.T) {
	f := newFolder(t)
	for _, path := range append(oddPaths, strings.Repeat(strings.Repeat("n", 255)+"/", 3)+strings.Repeat("n", 255)) {
		f.publish(newVersion(path, 1, 100))
	}
	for n, size := range []int{0, 2 << 20, 0} {
		f.publish(newVersion("a", byte(n), size))
	}
	if left := must(f.Drafts(t.Context(), ""))(t); left != nil {
		t.Errorf("drafts are left: %v", left)
	}
}

func TestDirectoryKeepsTimeAndPermissions(t *testing.T) {
	f := newFolder(t)
	for sent, want := range map[fs.FileMode]fs.FileMode{0o640: 0o640, 0o777: 0o777, 0o7755: 0o755, fs.ModeSetuid | 0o500: 0o500, 0: 0o400} {
		v := newVersion("a", 1, 10)
		v.Mode, v.ModTime = &sent, time.Unix(1_700_000_000, 1200)
		f.publish(v)
		if info := must(os.Stat(f.at("a")))(t); info.Mode() != want || !info.ModTime().Equal(v.ModTime) {
			t.Errorf("sent with %o: got %v, %v", sent, info.Mode(), info.ModTime())
		}
	}
	far := newVersion("far", 1, 10)
	far.ModTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	f.publish(far)
	if got := must(os.Stat(f.at("far")))(t).ModTime(); got.Year() < 2038 {
		t.Errorf("the year 9999 became %v", got)
	}
}

func TestDraftIsPublishedOnlyWhole(t *testing.T) {
	f, v := newFolder(t), newVersion("sub/a", 1, 100)
	short := must(f.begin(v))(t)
	check(t, short.Append(t.Context(), content(v.Data[:60])))
	wantKind(t, short.Publish(t.Context()), storage.Refused)
	if entries := must(os.ReadDir(f.root))(t); len(entries) != 1 || entries[0].Name() != ".chunkline" {
		t.Fatalf("a consumer sees %v", entries)
	}
	short.Close()
	if left := must(f.Drafts(t.Context(), ""))(t); left != nil {
		t.Errorf("drafts are left: %v", left)
	}

	draft := must(f.begin(v))(t)
	defer draft.Close()
	check(t, draft.Append(t.Context(), content(v.Data[:60])))
	for _, wrong := range [][]byte{v.Data[60:90], v.Data[:40], v.Data} {
		rest := content(v.Data[60:])
		rest.Reader = bytes.NewReader(wrong)
		wantKind(t, draft.Append(t.Context(), rest), storage.Unavailable)
	}
	check(t, draft.Append(t.Context(), content(v.Data[60:])))
	check(t, draft.Publish(t.Context()))
	f.want(v)
}

func TestRevokedDraftIsNeverPublished(t *testing.T) {
	f, newer := newFolder(t), newVersion("a", 2, 100)
	stale, other := f.filled(newVersion("a", 1, 100)), f.filled(newVersion("b", 1, 100))
	found := must(f.Drafts(t.Context(), "a"))(t)
	if len(found) != 1 || found[0].Lease != (storage.Lease{Epoch: "e", Token: 1}) || len(must(f.Drafts(t.Context(), ""))(t)) != 2 {
		t.Fatalf("the drafts of a are %v", found)
	}
	check(t, f.Revoke(t.Context(), found[0]))
	check(t, f.Revoke(t.Context(), found[0]))
	f.publish(newer)
	wantKind(t, stale.Publish(t.Context()), storage.Unknown)
	f.want(newer)
	check(t, other.Publish(t.Context()))
}

func TestWorkersThatStartTogetherAgreeOnOneMarker(t *testing.T) {
	root, ids := t.TempDir(), make([]string, 8)
	var starting sync.WaitGroup
	for i := range ids {
		starting.Go(func() {
			d := unmarked(t, root)
			if _, err := d.Setup(t.Context()); err != nil {
				t.Error(err)
			} else {
				ids[i] = d.ID()
			}
		})
	}
	starting.Wait()
	if len(slices.Compact(ids)) != 1 || ids[0] == "" || ids[0] == newFolder(t).ID() {
		t.Errorf("got the ids %q", ids)
	}
}

func TestNothingIsWrittenToABareMountPoint(t *testing.T) {
	f, v := newFolder(t), newVersion("a", 1, 10)
	away := filepath.Join(t.TempDir(), "away")
	check(t, os.Rename(f.root, away))
	check(t, os.Mkdir(f.root, 0o755))
	_, beginErr := f.begin(v)
	_, lookErr := f.Stat(t.Context(), "a")
	_, listErr := f.Drafts(t.Context(), "a")
	for _, err := range []error{f.Probe(t.Context()), beginErr, lookErr, listErr} {
		wantKind(t, err, storage.Unavailable)
	}
	if c := checked(t, f.root); c.Status != storage.OK {
		t.Errorf("the doctor finds %+v", c)
	}
	check(t, os.Remove(f.root)) // which must be empty
	check(t, os.Rename(away, f.root))
	f.publish(v)
}

func TestATrialFindsADamagedMarker(t *testing.T) {
	f := newFolder(t)
	check(t, os.WriteFile(f.at(".chunkline/id"), []byte("?"), 0o644))
	if c := checked(t, f.root); c.Status != storage.Fail || !strings.Contains(c.Detail, ".chunkline/id is damaged") {
		t.Errorf("the doctor finds %+v", c)
	}
}
