package system

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

// expire deletes all records of a partition, once the workers have committed them.
func (p *pipeline) expire(partition int32) {
	p.t.Helper()
	p.caughtUp()
	p.deleteRecords(partition, p.committed(partition))
}

func TestPathThatFailedToBeRestoredIsStillVerified(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	gone := small("gone")
	p.deliver(gone, small("kept"))
	p.expire(0)
	p.remove(gone)
	p.run(0, "replay", gone.Path)
	p.fails(gone, "Kafka no longer")
	want := map[string]string{gone.Path: "missing", "kept": "intact"}
	p.verifies(1, want, "--all")

	p.stage(small(gone.Path).Records(0, 0)) // a newer generation, in flight
	p.verifies(1, want, "--all")
}

// replaysDamage damages three files without a trace in their metadata, and replays them with an intact one.
// Kafka no longer has one of them. rewritten tells whether a file has been written since it was first called.
func (p *pipeline) replaysDamage(damage func(path string, data []byte), read func(path string) ([]byte, error), rewritten func(path string) bool) {
	p.t.Helper()
	one, parts, intact, expired := small("one"), large("parts"), small("intact"), small("expired")
	p.produce(one.All(0), parts.All(0), intact.All(0), expired.All(1))
	for _, f := range []*rig.File{one, parts, intact, expired} {
		p.reaches(f, api.Published)
	}
	p.expire(1)
	for _, f := range []*rig.File{one, parts, expired} {
		damage(f.Path, flipped(f.Data))
	}
	p.verifies(1, map[string]string{one.Path: "damaged", parts.Path: "damaged", intact.Path: "intact", expired.Path: "damaged"}, "--all")

	rewritten(intact.Path)
	p.run(0, "replay", "--all")
	for _, f := range []*rig.File{one, parts} {
		p.await(f.Path+" to be repaired", func() error {
			if got, err := read(f.Path); !bytes.Equal(got, f.Data) {
				return errors.Join(errors.New("it is not"), err)
			}
			return nil
		})
		p.reaches(f, api.Published)
	}
	p.fails(expired, "Kafka no longer")
	if got, err := read(expired.Path); !bytes.Equal(got, flipped(expired.Data)) {
		p.t.Errorf("the last copy of a file has been destroyed (%v)", err)
	}
	p.verifies(1, map[string]string{one.Path: "intact", parts.Path: "intact", intact.Path: "intact", expired.Path: "damaged"}, "--all")
	if rewritten(intact.Path) {
		p.t.Error("the intact file was written again")
	}
}

func TestReplayRepairsDamageInABucket(t *testing.T) {
	p := startOnImitation(t, faults.Quirks{HideCRC: true}, rig.Config{Workers: 1})
	p.replaysDamage(p.corrupt,
		func(path string) ([]byte, error) { return p.Read(p.ctx, path) },
		func(path string) bool { return len(p.exchanges(wrote(path))) > 1 })
}

func TestReplayRepairsDamageInADirectory(t *testing.T) {
	dir := t.TempDir()
	p := start(t, rig.Config{})
	p.addWorker("--dest", "file://"+dir, "--staging", "s3://"+p.Bucket+"/"+rig.StagingPrefix)
	stat := func(path string) os.FileInfo {
		info, err := os.Stat(filepath.Join(dir, path))
		must(t, err)
		return info
	}
	var first os.FileInfo
	p.replaysDamage(func(path string, data []byte) {
		modified := stat(path).ModTime()
		must(t, os.WriteFile(filepath.Join(dir, path), data, 0o644))
		must(t, os.Chtimes(filepath.Join(dir, path), modified, modified))
	}, func(path string) ([]byte, error) { return os.ReadFile(filepath.Join(dir, path)) }, func(path string) bool {
		if first == nil {
			first = stat(path)
		}
		return !os.SameFile(first, stat(path))
	})
}
