package system

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
)

func TestSignedAndEncryptedMirrorInAClustersBucket(t *testing.T) {
	p := start(t, rig.Config{})
	signer, key := p.keygen("sign", "app"), p.keygen("encrypt", "site")
	for range 2 {
		p.addWorker("--trust", p.trust("app"), "--decrypt-key", key+".key")
	}
	keys := []string{"--sign-key", signer + ".key", "--encrypt-to", key + ".pub"}
	dir := p.newRelease()
	p.mirror(0, dir, keys...)
	put := func(path, text string) {
		_, err := p.Store.PutObject(p.ctx, p.Bucket, path, strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{})
		must(t, err)
	}
	put("app/foreign", "the site's own")
	put("app/config", "edit\n")
	mentions(t, p.run(1, "verify", "--prefix", "app/").Stdout, "unlisted    app/foreign", "damaged     app/config", "intact      app/lib/3.so")

	p.output("cd release; mv lib libraries; rm -r etc plugin; echo now a file >plugin")
	if size := p.bytesProduced(func() { p.mirror(0, dir, keys...) }); size > 40_000 {
		t.Errorf("renaming 1.6 MB took %d bytes", size)
	}
	want := []string{"app/foreign"}
	for name, description := range listTree(t, dir) {
		if description[0] == '-' {
			want = append(want, "app/"+name)
		}
	}
	got, err := p.Keys(p.ctx, "app/")
	slices.Sort(got)
	if slices.Sort(want); err != nil || !slices.Equal(got, want) {
		t.Errorf("the bucket has %q (%v), want %q", got, err, want)
	}
	p.run(0, "verify", "--all")
	mentions(t, p.run(0, "versions", "get", "app/etc/old.conf", "--at", "now", "-o", "-").Stdout, "old")
	p.keepsSecret("../lib/1.so", "now a file")

	// The signer's prefix is app, so it has no say in a mirror that is above or beside that.
	for _, prefix := range []string{"", "apple"} {
		mentions(t, p.mirror(1, t.TempDir(), append(keys, "--prefix="+prefix, "--max-delete", "100%")...).Stderr, "outside the prefixes")
	}
}

func TestMirrorAtASiteThatTakesAPartOfIt(t *testing.T) {
	p := start(t, rig.Config{Directory: true})
	snapshots := filepath.Join(p.Dir, "releases")
	p.receiveAs("other", "--include", "docs/**")
	p.receiveAs("part", "--include", "app/bin/", "--include", "*.conf", "--snapshots", snapshots)
	p.awaitRoster(p.Group+"-other running", p.Group+"-part running")
	dir := p.newRelease()
	p.mirror(0, dir)
	p.output("cd release; mv etc/old.conf lib/new.conf")
	p.mirror(0, dir)
	for tree, want := range map[string]string{
		"part/app":              ". ./bin ./bin/one ./bin/start ./etc ./lib ./lib/new.conf",
		"releases/app/current/": ". ./bin ./bin/one ./bin/start ./lib ./lib/new.conf",
	} {
		if got := p.output("cd " + tree + "; find . | LC_ALL=C sort | xargs"); strings.TrimSpace(got) != want {
			t.Errorf("%s has %s, want %s", tree, got, want)
		}
	}
	p.output("test ! -e other/app")
}

func TestHostileManifestChangesNothingOutsideItsMirror(t *testing.T) {
	p := start(t, rig.Config{Directory: true, Workers: 1})
	outside := t.TempDir()
	p.output("mkdir theirs; echo precious >theirs/file")
	p.run(0, "send", "--mirror", "--prefix", "theirs", "--state-dir", t.TempDir(), filepath.Join(p.Dir, "theirs"))
	must(t, os.Mkdir(filepath.Join(p.Directory, "app"), 0o755))
	must(t, os.Symlink(outside, filepath.Join(p.Directory, "app/out")))
	const header, root = "chunkline-manifest\t1\nprefix\tapp\nmax-delete\t100%\n\n", "d\t.\t755\t0\n"
	for text, reason := range map[string]string{
		strings.Replace(header, "app", "theirs", 1) + root:               "that of another prefix",
		header + root + "d\t../theirs/made\t755\t0\n":                    `has a ".." segment`,
		header + root + "l\ta\t0\t../theirs\nl\ta/made\t0\tx\n":          "is in no listed directory",
		header + root + "d\tout\t777\t0\nd\tout/made\t755\t0\n":          "is left alone since the mirror has not put it there",
		header + root + "d\t.chunkline\t777\t0\n":                        "reserved name",
		header + root + "l\ta\t0\t.\nl\tb\t0\ta/..\nl\tc\t0\tb/theirs\n": "2 links are absolute or lead out",
	} {
		f := rig.NewFile(chunk.ManifestPath("app"), []byte(text+"end\t0\n"), 1000)
		f.Created = time.Now()
		p.produce(f.All(0))
		p.awaitStatus(fmt.Sprintf("the reason %q", reason), func(s api.Status) bool {
			return slices.ContainsFunc(s.Mirrors, func(m api.Mirror) bool { return m.Manifest.ID == f.ID && strings.Contains(m.Reason, reason) })
		})
	}
	equalTrees(t, filepath.Join(p.Dir, "theirs"), filepath.Join(p.Directory, "theirs"))
	if made := listTree(t, outside); len(made) != 1 {
		t.Errorf("it has made %v", made)
	}
	p.output("test ! -L " + p.Directory + "/app/b -a ! -L " + p.Directory + "/app/c")
}
