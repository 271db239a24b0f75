package source_test

import (
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"testing"

	"chunkline/source"
)

// carriesDirModes checks every record of a generation. Windows sends no mode at all.
func (r *rig) carriesDirModes(g *generation, want ...fs.FileMode) {
	r.Helper()
	if runtime.GOOS == "windows" {
		want = nil
	}
	for _, rec := range g.records {
		if !slices.Equal(rec.DirModes, want) || runtime.GOOS == "windows" && rec.Mode != nil {
			r.Fatalf("%s, chunk %d: the mode is %v and the directories have %v, want %v", g.Path, rec.Index, rec.Mode, rec.DirModes, want)
		}
	}
}

func TestRecordsCarryTheModesOfDirectoriesBelowTheRoot(t *testing.T) {
	for name, start := range map[string]func(*rig) job{"send": (*rig).sendAll, "watch": (*rig).watchAll} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.cfg.Prefix = "site/1"
			data, first, release := r.stall("private/team/f", func() job {
				r.must(os.Chmod(r.local("private"), 0o700))
				r.must(os.Chmod(r.local("private/team"), 0o750))
				return start(r)
			})
			_ = first.stop()
			release()
			r.must(os.Chmod(r.local("private/team"), 0o700)) // which must not show within the resumed generation
			top := r.write("top", 10)
			start(r)
			r.await("both files", func() bool { sent, _ := r.reported(); return len(sent) == 2 })
			received := r.received()
			r.carriesDirModes(r.expect(received["site/1/private/team/f"], data), 0o700, 0o750)
			r.carriesDirModes(r.expect(received["site/1/top"], top))
		})
	}
}

func TestNamedFileAndStreamCarryNoDirModes(t *testing.T) {
	r := newRig(t)
	r.cfg.Prefix = "p"
	data := r.write("a/f", 10)
	r.must(r.send(r.local("a/f")).wait())
	_, err := source.SendStream(t.Context(), r.cfg, source.Stream{Name: "b/s", Body: strings.NewReader("x")})
	r.must(err)
	received := r.received()
	r.carriesDirModes(r.expect(received["p/f"], data))
	r.carriesDirModes(r.expect(received["p/b/s"], []byte("x")))
}

func TestDirModesFitTheTopicsLimit(t *testing.T) {
	r := newRig(t)
	r.recreateTopic("20000")
	name := path.Join(strings.Repeat("d/", 300), "f")
	data := r.write(name, 60000)
	r.must(r.sendAll().wait())
	r.expect(r.received()[name], data)
}
