//go:build unix

package dir_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pkg/xattr"

	"chunkline/storage"
)

// These tests are about what other programs do in the directory.

func (f *folder) refuses(path, reason string) {
	f.Helper()
	_, err := f.begin(newVersion(path, 1, 10))
	if wantKind(f.T, err, storage.Refused); !strings.Contains(err.Error(), reason) {
		f.Errorf("%q is refused with %q, want %q", path, err, reason)
	}
}

func TestFileAndDirectoryOfOneName(t *testing.T) {
	f, file, nested := newFolder(t), newVersion("a", 1, 10), newVersion("b/c", 1, 10)
	late := []storage.Draft{f.filled(newVersion("a/x", 1, 10)), f.filled(newVersion("b", 1, 10))}
	f.publish(file)
	f.publish(nested)
	f.refuses("a/x/y", `the file "a" is in the way`)
	f.refuses("b", `the directory "b" is in the way`)
	for _, draft := range late {
		wantKind(t, draft.Publish(t.Context()), storage.Refused)
	}
	if f.stat("a/x") != nil || f.stat("b") != nil {
		t.Error("a stat finds a file that was refused")
	}
	f.want(file)
	f.want(nested)
}

func TestNoPathOrLinkLeadsOutside(t *testing.T) {
	f, outside := newFolder(t), t.TempDir()
	kept := filepath.Join(outside, "kept")
	check(t, os.WriteFile(kept, []byte("kept"), 0o644))
	late := f.filled(newVersion("out/kept", 1, 10))
	for name, target := range map[string]string{"out": outside, "up": "..", "own": ".chunkline", "dangling": "nowhere", "file": kept} {
		check(t, os.Symlink(target, f.at(name)))
		f.refuses(name+"/kept", "the link")
	}
	wantKind(t, late.Publish(t.Context()), storage.Refused)
	for _, path := range []string{"../x", "/x", "a/../../x", ".chunkline/id", ".ChunkLine/id"} {
		f.refuses(path, "the path")
	}

	// At the path itself a link or a FIFO is replaced, and never opened.
	check(t, syscall.Mkfifo(f.at("fifo"), 0o644))
	for _, path := range []string{"file", "out", "fifo"} {
		_, _, err := f.Open(t.Context(), path)
		wantKind(t, err, storage.Missing)
		f.publish(newVersion(path, 1, 10))
	}
	if len(must(os.ReadDir(outside))(t)) != 1 || string(must(os.ReadFile(kept))(t)) != "kept" {
		t.Error("something outside has changed")
	}
}

func TestStatSeesWhatAConsumerDid(t *testing.T) {
	f, v := newFolder(t), newVersion("a", 1, 3)
	v.ModTime = time.Unix(1_700_000_000, 0)
	f.publish(v)
	check(t, os.Chtimes(f.at("a"), time.Time{}, time.Now()))
	f.want(v)

	check(t, os.WriteFile(f.at("a"), []byte("abc"), 0o644))
	if o := f.stat("a"); o.Generation == nil || !o.Altered || o.CRC != nil {
		t.Errorf("changed in place: %+v", o)
	}
	check(t, os.Rename(f.at("a"), f.at("moved")))
	check(t, os.WriteFile(f.at("foreign"), []byte("abc"), 0o644))
	for _, path := range []string{"moved", "foreign"} {
		if o := f.stat(path); o == nil || o.Generation != nil || o.Size != 3 {
			t.Errorf("a stat of %s finds %+v, want three bytes of no generation", path, o)
		}
	}
	check(t, os.Remove(f.at(".chunkline/drafts"))) // as find -empty -delete would
	must(f.Drafts(t.Context(), "a"))(t)
	f.publish(v)
}

// Files and drafts outlive releases, so these are stored formats.
func TestDirectoryFormats(t *testing.T) {
	const key = "ca978112ca1bbdcafac231b39a23dc4d"
	attribute := strings.TrimSpace(string(must(os.ReadFile("testdata/attribute-v2.json"))(t)))
	f, v := newFolder(t), newVersion("a", 1, 0)
	v.ModTime, v.Lineage = time.Unix(1_700_000_000, 0), "camera"
	draft := f.filled(v)
	must(os.Stat(f.at(".chunkline/drafts/" + key + ".e.1.part")))(t)
	check(t, draft.Publish(t.Context()))
	if got := string(must(xattr.Get(f.at("a"), "user.chunkline"))(t)); got != attribute {
		t.Errorf("the attribute is\n%s, want\n%s", got, attribute)
	}
	for sample, lineage := range map[string]string{"attribute-v1.json": "", "attribute-v2.json": "camera"} {
		check(t, xattr.Set(f.at("a"), "user.chunkline", must(os.ReadFile("testdata/"+sample))(t)))
		if o := f.stat("a"); o == nil || !o.AsSent() || o.Generation.Compare(v.Generation) != 0 || o.Lineage != lineage {
			t.Errorf("%s is read as %+v", sample, o)
		}
	}
	if got := string(must(os.ReadFile(f.at(".chunkline/id")))(t)); got != f.ID()+"\n" {
		t.Errorf("the marker is %q", got)
	}
}

func TestAttributeOfAnUnknownVersionIsRefused(t *testing.T) {
	f := newFolder(t)
	f.publish(newVersion("a", 1, 10))
	known := string(must(xattr.Get(f.at("a"), "user.chunkline"))(t))
	for _, attribute := range []string{strings.Replace(known, `"chunkline":2`, `"chunkline":3`, 1), `{"chunkline":3,"created":7}`} {
		check(t, xattr.Set(f.at("a"), "user.chunkline", []byte(attribute)))
		_, lookErr := f.Stat(t.Context(), "a")
		_, _, openErr := f.Open(t.Context(), "a")
		for _, err := range []error{lookErr, openErr} {
			if wantKind(t, err, storage.Refused); !strings.Contains(err.Error(), `version "3"`) || storage.Denied(err) {
				t.Errorf("the refusal is %v", err)
			}
		}
	}
	f.publish(newVersion("b", 1, 10))
}
