//go:build windows && wine

package windows

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"chunkline/storage"
	"chunkline/storage/dir"
	"chunkline/storage/storagetest"
)

func newDirectory(t *testing.T) (*dir.Directory, string) {
	root := must(os.MkdirTemp("", "directory"))(t) // which goes with the prefix
	d := must(dir.Open(dir.URL(root)))(t)
	must(d.Setup(t.Context()))(t)
	return d, root
}

func TestContract(t *testing.T) {
	t.Parallel()
	t.Run("target", func(t *testing.T) {
		storagetest.RunTarget(t, func(t *testing.T) storagetest.Site {
			d, root := newDirectory(t)
			return storagetest.Site{
				Store: d, SoleWriter: true, Remove: func() error { return os.RemoveAll(root) },
				Write: func(path string, data []byte) error {
					name := filepath.Join(root, path)
					return errors.Join(os.WriteFile(name+".new", data, 0o666), os.Rename(name+".new", name))
				},
			}
		})
	})
	t.Run("staging", func(t *testing.T) {
		storagetest.RunStaging(t, func(t *testing.T) storage.Staging {
			d, _ := newDirectory(t)
			return d.Staging(d.StagingFolder() + "/cluster")
		})
	})
}

func TestURLsOfDirectories(t *testing.T) {
	for url, want := range map[string]string{
		"file:///C:/in": `C:\in`, "file://C:/in/": `C:\in`, `file:///C:\in`: `C:\in`, "file:///D:": `D:\`, "file:///D:/": `D:\`,
		"file://server/share": `\\server\share`, "file:////server/share/in": `\\server\share\in`, "file://?/D:/in": `\\?\D:\in`,
		"file:///C:/": "", "file:///c:": "", "file:///in": "", "file:///server/share": "", "file://server/": "", "file:///C:in": "", "file://": "",
	} {
		got, err := dir.ParseURL(url)
		if got != want || (err == nil) != (want != "") {
			t.Errorf("%s is %q, %v; want %q", url, got, err, want)
		}
		if again, _ := dir.ParseURL(dir.URL(want)); want != "" && again != want {
			t.Errorf("%s has the URL %s, which is %q", want, dir.URL(want), again)
		}
	}
}

// fill returns a draft that is ready to replace whatever is at its path.
func fill(t *testing.T, d *dir.Directory, v storagetest.Version, token uint64) storage.Draft {
	draft := must(d.Begin(t.Context(), storage.Lease{Epoch: "e", Token: token}, v.Write(&storage.Object{})))(t)
	t.Cleanup(draft.Close)
	check(t, draft.Append(t.Context(), storagetest.Content(v.Data)))
	return draft
}

func TestDraftThatWasRevokedWhileOpenCannotBePublished(t *testing.T) {
	d, root := newDirectory(t)
	stale := fill(t, d, storagetest.NewVersion("a", 1, 100), 1)
	check(t, d.Revoke(t.Context(), must(d.Drafts(t.Context(), "a"))(t)[0]))
	if stale.Publish(t.Context()) == nil {
		t.Error("the stale draft was published")
	}
	check(t, absent(root+`\a`))
}

// A generation's sidecar is written before its rename, which a reader that comes at the last moment makes fail.
func TestGenerationThatCouldNotReplaceItsTwinIsNotTakenForPublished(t *testing.T) {
	d, root := newDirectory(t)
	old, twin := storagetest.NewVersion("a", 1, 100), storagetest.NewVersion("a", 2, 100)
	old.ModTime, twin.ModTime = time.Unix(1e9, 0), time.Unix(1e9, 0)
	check(t, fill(t, d, old, 1).Publish(t.Context()))
	draft := fill(t, d, twin, 2)
	(&site{T: t}).hold(root+`\a`, windows.GENERIC_READ, windows.FILE_SHARE_READ)
	storagetest.WantKind(t, draft.Publish(t.Context()), storage.Unavailable)
	storagetest.WantPublished(t, d, old)
}

func TestDoctorCanWriteToAShare(t *testing.T) {
	name := must(os.MkdirTemp(share, "doctor"))(t)
	found := must(dir.Open(dir.URL(name)))(t).Check(t.Context(), storage.Use{Publishes: true, Stages: true})
	if found[0].Status != storage.OK || len(must(os.ReadDir(name))(t)) > 0 {
		t.Errorf("the doctor has found %+v, or left something behind", found)
	}
}
