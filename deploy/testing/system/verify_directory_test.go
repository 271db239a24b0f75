package system

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

func TestVerifyReadsADirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "dest")
	must(t, os.Mkdir(dir, 0o755))
	p := start(t, rig.Config{})
	p.addWorker("--dest", "file://"+dir+"/", "--staging", "s3://"+p.Bucket+"/"+rig.StagingPrefix)
	good, rotten, gone, foreign := large("a/good"), small("a/rotten"), small("a/gone"), small("a/foreign")
	for _, f := range []*rig.File{good, rotten, gone, foreign} {
		p.produce(withSHA256(f, f.Data))
		p.reaches(f, api.Published)
	}
	writeFile(t, dir, rotten.Path, flipped(rotten.Data))
	must(t, os.Remove(filepath.Join(dir, gone.Path)))
	must(t, os.Remove(filepath.Join(dir, foreign.Path)))
	writeFile(t, dir, foreign.Path, []byte("other"))

	want := map[string]string{good.Path: "intact", rotten.Path: "damaged", gone.Path: "missing", foreign.Path: "damaged"}
	reasons := p.verifies(1, want, "--prefix", "a/")
	if blame := "other than chunkline"; !strings.Contains(reasons[foreign.Path], blame) || strings.Contains(reasons[rotten.Path], blame) {
		t.Errorf("only %s was written by something else: %q", foreign.Path, reasons)
	}
	// A directory needs no credentials.
	shell, err := p.Shell("unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY; chunkline verify a/good")
	must(t, err)
	must(t, shell.Succeed(p.ctx))

	// On a machine that lacks the directory, its files are not missing.
	must(t, os.Rename(dir, dir+"-elsewhere"))
	if result := p.run(1, "verify", "--all"); result.Stdout != "" || !strings.Contains(result.Stderr, "the destination cannot be read") {
		t.Errorf("got %+v", result)
	}
}
