package system

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

func TestSenderFilesAGrowingLogUnderItsFirstDate(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	dir, data := t.TempDir(), random(2000)
	writeFile(t, dir, "log", data[:1000])
	must(t, os.Chtimes(filepath.Join(dir, "log"), time.Time{}, time.Date(2024, 2, 29, 23, 59, 0, 0, time.UTC)))
	p.watch(dir, "--prefix", "cam/{yyyy}/{mm}/{dd}/{hh}", "--min-age", "300ms")
	first := p.arrivesAt("cam/2024/02/29/23/log", data[:1000])

	log, err := os.OpenFile(filepath.Join(dir, "log"), os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	_, err = log.Write(data[1000:])
	must(t, err)
	must(t, log.Close())
	_, err = p.AwaitFile(p.ctx, "cam/2024/02/29/23/log", func(f api.File) bool { return f.ID != first.ID && f.State == api.Published })
	must(t, err)
	p.holds("cam/2024/02/29/23/log", data)

	mentions(t, p.run(2, "send", "--prefix", "{yy}", dir).Stderr, "--prefix", "{yyyy}")
}
