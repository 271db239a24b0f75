package system

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

const versionsFolder = ".chunkline/versions/"

// atEachDestination runs a test on a cluster with a bucket, a cluster with a directory, and a receiver.
func atEachDestination(t *testing.T, flags []string, test func(*testing.T, *pipeline)) {
	t.Parallel()
	t.Run("bucket", func(t *testing.T) { test(t, start(t, rig.Config{Workers: 1, WorkerFlags: flags})) })
	t.Run("directory", func(t *testing.T) { test(t, start(t, rig.Config{Workers: 1, Directory: true, WorkerFlags: flags})) })
	t.Run("receiver", func(t *testing.T) {
		r := newReceiver(t, rig.Config{Directory: true})
		r.start(flags...)
		test(t, r.pipeline)
	})
}

// namesUnder lists the destination's files whose names have a prefix.
func (p *pipeline) namesUnder(prefix string) (names []string) {
	p.t.Helper()
	if p.Directory == "" {
		names, err := p.Keys(p.ctx, prefix)
		must(p.t, err)
		return names
	}
	_ = fs.WalkDir(os.DirFS(p.Directory), ".", func(name string, entry fs.DirEntry, err error) error { // drafts come and go
		if err == nil && entry.Type().IsRegular() && strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
		return nil
	})
	return names
}

// hasUnder checks that the files whose names have a prefix are exactly those with the given contents.
func (p *pipeline) hasUnder(prefix string, contents ...[]byte) {
	p.t.Helper()
	names := p.namesUnder(prefix)
	if len(names) != len(contents) {
		p.t.Fatalf("got %q, want %d files under %s", names, len(contents), prefix)
	}
	for _, name := range names {
		got, err := p.Read(p.ctx, name)
		must(p.t, err)
		i := slices.IndexFunc(contents, func(want []byte) bool { return bytes.Equal(got, want) })
		if i < 0 {
			p.t.Fatalf("%s has %d bytes that are not expected there", name, len(got))
		}
		contents = slices.Delete(slices.Clone(contents), i, i+1)
	}
}

// saveAnew is a user who puts a new file at a path, as most editors do.
func (p *pipeline) saveAnew(path string, data []byte) {
	p.t.Helper()
	if p.Directory == "" {
		_, err := p.Store.PutObject(p.ctx, p.Bucket, path, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
		must(p.t, err)
		return
	}
	writeFile(p.t, p.Directory, path+".new", data)
	must(p.t, os.Rename(filepath.Join(p.Directory, path+".new"), filepath.Join(p.Directory, path)))
}

func ofLineage(f *rig.File, lineage string) *rig.File {
	f.Lineage = lineage
	return f
}

// withData returns a later generation of f's path, cut into the same chunks.
func withData(f *rig.File, data []byte) *rig.File {
	later := rig.NewFile(f.Path, data, f.ChunkSize)
	later.Stripe = f.Stripe
	return later
}

func TestWhatIsKeptWithoutAFlag(t *testing.T) {
	atEachDestination(t, patientStripes, func(t *testing.T, p *pipeline) {
		beside := 0
		for size, file := range map[string]func(string) *rig.File{"small": small, "large": large} {
			// The first of three different files is read last, when most of it may be in an upload on its path.
			path := size + "-three"
			late, first, second := ofLineage(file(path), "a"), ofLineage(file(path), "b"), ofLineage(file(path), "c")
			if size == "large" {
				p.stage(stripe(late, 0))
			}
			p.deliver(first)
			p.deliver(second)
			p.produce(late.All(1))
			_, err := p.AwaitFile(p.ctx, path, func(f api.File) bool { return len(f.History) == 2 && f.History[1].Kept != "" })
			must(t, err)
			p.holds(path, second.Data)
			p.hasUnder(path+"~", late.Data, first.Data)

			// Nothing is kept of the same content or of a file that has grown, until that is replaced in its turn.
			original := ofLineage(file(size+"-grown"), "a")
			same := ofLineage(withData(original, original.Data), "b")
			grown := ofLineage(withData(original, slices.Concat(original.Data, random(100))), "c")
			for _, f := range []*rig.File{original, same, grown} {
				p.deliver(f)
				p.hasUnder(f.Path + "~")
			}
			p.deliver(ofLineage(file(grown.Path), "c"))
			p.hasUnder(grown.Path+"~", grown.Data)
			beside += 3

			p.deliver(file(size + "-ordinary"))
			p.deliver(file(size + "-ordinary"))
			p.hasUnder(size + "-ordinary~")
		}
		p.hasUnder(versionsFolder)

		own, dump, failed := []byte("the user's own"), small("dump"), rig.NewFile("dump", nil, 1000)
		failed.Piped = true
		p.saveAnew("own", own)
		p.deliver(small("own"), dump)
		p.deliver(failed)
		p.hasUnder(versionsFolder, own, dump.Data)

		kept := p.status().Kept
		if want := (api.Amount{Files: 2, Bytes: int64(len(own) + len(dump.Data))}); kept.Versions != want || kept.Beside.Files != int64(beside) {
			t.Errorf("the status has %+v, want %+v as versions and %d files beside", kept, want, beside)
		}
		mentions(t, p.run(0, "status").Stdout, fmt.Sprintf("%d (", beside), "as versions")
	})
}

func TestKeepVersionsKeepsTheNewest(t *testing.T) {
	atEachDestination(t, []string{"--keep-versions", "2"}, func(t *testing.T, p *pipeline) {
		nights := []*rig.File{small("dump"), small("dump"), large("dump"), small("dump")}
		for _, night := range []int{0, 3, 2, 1} {
			p.produce(nights[night].All(0))
		}
		_, err := p.AwaitFile(p.ctx, "dump", func(f api.File) bool {
			return len(f.History) == 3 && !slices.ContainsFunc(append(f.History, f.Generation), func(g api.Generation) bool {
				return g.State != api.Published && g.Kept == ""
			})
		})
		must(t, err)
		p.holds("dump", nights[3].Data)
		p.hasUnder(versionsFolder, nights[1].Data, nights[2].Data)
	})
}

func TestAFileThatMayNotBeKeptIsNotReplaced(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	first, second := ofLineage(small("report.csv"), "a"), ofLineage(small("report.csv"), "b")
	p.deliver(first)
	p.Proxy.SetRule(func(r faults.Request) faults.Action {
		if strings.Contains(r.Key, "~") {
			return faults.Refuse(403, "AccessDenied")
		}
		return faults.Pass()
	})
	p.produce(second.All(0))
	_, err := p.AwaitFile(p.ctx, second.Path, func(f api.File) bool { return strings.Contains(f.Reason, "cannot be kept") })
	must(t, err)
	p.holds(first.Path, first.Data)

	p.Proxy.SetRule(func(faults.Request) faults.Action { return faults.Pass() })
	p.arrives(second)
	p.hasUnder("report~", first.Data)
}

func TestEditsOutlastTheLossOfAReceiversState(t *testing.T) {
	r := newReceiver(t, rig.Config{Directory: true})
	r.start()
	inPlace, savedAnew := small("in-place"), small("saved-anew")
	// A file's times come from a coarser clock than a generation's.
	inPlace.Created, savedAnew.Created = inPlace.Created.Add(-time.Second), savedAnew.Created.Add(-time.Second)
	r.deliver(inPlace, savedAnew)
	edit := []byte("edited")
	writeFile(t, r.Directory, inPlace.Path, edit)
	r.saveAnew(savedAnew.Path, edit)
	r.stop()
	must(t, os.RemoveAll(r.stateDir))

	r.start()
	r.reaches(inPlace, api.Published)
	mentions(t, r.reaches(savedAnew, api.Superseded).Reason, "was edited")
	r.holds(inPlace.Path, edit)
	r.holds(savedAnew.Path, edit)

	r.deliver(small(inPlace.Path), small(savedAnew.Path))
	r.hasUnder(versionsFolder, edit, edit, savedAnew.Data)

	r.stop()
	r.start("--keep-for", "1ns")
	r.awaitStatus("the kept files' time to be up", func(s api.Status) bool { return s.Kept.Versions.Files == 0 })
	r.hasUnder(versionsFolder)
}
