package system

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

func TestUnfinishedFileFollowsAMoveToADirectory(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, WorkerFlags: patientStripes})
	f, dir := large("file.bin"), t.TempDir()
	p.stage(stripe(f, 0))
	if uploads, err := p.Uploads(p.ctx, f.Path); len(uploads) != 1 {
		t.Fatalf("the bucket has the uploads %q (error: %v)", uploads, err)
	}
	must(t, p.Workers()[0].Stop(stopLimit))

	moved := []string{"--dest", "file://" + dir, "--staging", "s3://" + p.Bucket + "/" + rig.StagingPrefix}
	p.run(0, "pipeline", append([]string{"set"}, moved...)...)
	p.addWorker(moved...)
	p.produce(stripe(f, 1))
	p.reaches(f, api.Published)
	if got, err := os.ReadFile(filepath.Join(dir, f.Path)); !bytes.Equal(got, f.Data) {
		t.Errorf("got %d bytes that are not the %d sent (error: %v)", len(got), len(f.Data), err)
	}
}
