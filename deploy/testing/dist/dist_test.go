package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// written returns a folder of archives whose programs are their targets' names.
func written(t *testing.T) fs.FS {
	r := must(describe("v1.2.3", "1700000000"))
	r.manual = map[string][]byte{"docs/guide/keys.md": []byte("manual")}
	dir := filepath.Join(t.TempDir(), "dist")
	if err := r.write(dir, func(t target) ([]byte, error) { return []byte(t.os + "/" + t.arch), nil }); err != nil {
		t.Fatal(err)
	}
	return os.DirFS(dir)
}

func TestChecksumsCoverEveryArchiveAndRepeat(t *testing.T) {
	const sums = "chunkline_v1.2.3_checksums.txt"
	first, second := written(t), written(t)
	listed := string(must(fs.ReadFile(first, sums)))
	names := must(fs.Glob(second, "chunkline_v1.2.3_*_*64.*"))
	if len(names) != 6 || strings.Count(listed, "\n") != 6 {
		t.Fatalf("got the archives %q and the checksums\n%s", names, listed)
	}
	for _, name := range names {
		if line := fmt.Sprintf("%x  %s\n", sha256.Sum256(must(fs.ReadFile(second, name))), name); !strings.Contains(listed, line) {
			t.Errorf("%q is not in\n%s", line, listed)
		}
	}
}

func TestArchivesHoldTheProgramAndNothingOfTheBuilder(t *testing.T) {
	dir := written(t)
	var got strings.Builder
	archive := tar.NewReader(must(gzip.NewReader(bytes.NewReader(must(fs.ReadFile(dir, "chunkline_v1.2.3_darwin_arm64.tar.gz"))))))
	for h, err := archive.Next(); err == nil; h, err = archive.Next() {
		fmt.Fprintf(&got, "%s %o %d:%d%s %d %q\n", h.Name, h.Mode, h.Uid, h.Gid, h.Uname, h.ModTime.Unix(), must(io.ReadAll(archive)))
	}
	data := must(fs.ReadFile(dir, "chunkline_v1.2.3_windows_amd64.zip"))
	for _, f := range must(zip.NewReader(bytes.NewReader(data), int64(len(data)))).File {
		fmt.Fprintf(&got, "%s %o %d %q\n", f.Name, f.Mode().Perm(), f.Modified.Unix(), must(io.ReadAll(must(f.Open()))))
	}
	const want = `chunkline_v1.2.3_darwin_arm64/ 755 0:0 1700000000 ""
chunkline_v1.2.3_darwin_arm64/chunkline 755 0:0 1700000000 "darwin/arm64"
chunkline_v1.2.3_darwin_arm64/docs/ 755 0:0 1700000000 ""
chunkline_v1.2.3_darwin_arm64/docs/guide/ 755 0:0 1700000000 ""
chunkline_v1.2.3_darwin_arm64/docs/guide/keys.md 644 0:0 1700000000 "manual"
chunkline_v1.2.3_windows_amd64/ 755 1700000000 ""
chunkline_v1.2.3_windows_amd64/chunkline.exe 755 1700000000 "windows/amd64"
chunkline_v1.2.3_windows_amd64/docs/ 755 1700000000 ""
chunkline_v1.2.3_windows_amd64/docs/guide/ 755 1700000000 ""
chunkline_v1.2.3_windows_amd64/docs/guide/keys.md 644 1700000000 "manual"
`
	if got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}

func TestVersionMustFitANameAndALinkerFlag(t *testing.T) {
	for _, version := range []string{"v1 -X a=b", "release/1", "-v1"} {
		if _, err := describe(version, "0"); err == nil || !strings.Contains(err.Error(), version) {
			t.Errorf("%q: got %v", version, err)
		}
	}
}

func TestPlatformsAreChosen(t *testing.T) {
	for list, want := range map[string]string{
		"linux/amd64": "[linux/amd64]", "darwin, linux/arm64 linux/arm64": "[linux/arm64 darwin/amd64 darwin/arm64]", "": fmt.Sprint(targets),
	} {
		if got := fmt.Sprint(must(chooseTargets(list))); got != want {
			t.Errorf("%q: got %s, want %s", list, got, want)
		}
	}
	if _, err := chooseTargets("linux/amd64,linux/x86_64"); err == nil || !strings.Contains(err.Error(), "x86_64") {
		t.Errorf("got %v", err)
	}
}

func TestPackageVersions(t *testing.T) {
	for version, want := range map[string]string{
		"v1.2.3": "1.2.3", "1.2": "1.2", "v1.2.3-rc.1": "1.2.3~rc.1", "v1.2.3-5-g0ef3b66-dirty": "1.2.3+5.g0ef3b66+dirty",
		"v1.2.3-rc-1-5-g0ef3b66": "1.2.3~rc.1+5.g0ef3b66", "v1.2.3+site-2": "1.2.3+site.2", "123456789012-dirty": "0~123456789012.dirty",
	} {
		if got := packageVersion(version); got != want {
			t.Errorf("%s: got %s, want %s", version, got, want)
		}
	}
}

func TestTheManualHasAllOfItsFolders(t *testing.T) {
	t.Chdir("../../..")
	packed := must(readManual())
	for _, folder := range []string{"docs", "deploy/helm", "deploy/systemd"} {
		if err := fs.WalkDir(os.DirFS("."), folder, func(name string, f fs.DirEntry, err error) error {
			if err == nil && !f.IsDir() && packed[name] == nil {
				t.Errorf("%s is left out", name)
			}
			return err
		}); err != nil {
			t.Error(err)
		}
	}
}
