//go:build unix

package main

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

func hangUp(t *testing.T, file, settings string) {
	writeFile(t, file, settings)
	noError(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
}

func TestHangupReloadsAWatchersLimitAndFilters(t *testing.T) {
	sandbox(t)
	writeFile(t, "in/b.log", "later")
	writeFile(t, "watch.yaml", "exclude: '*.log'\nrate-limit: 1k\n")
	w := background(t, "watch", "in", "--config=watch.yaml", "--min-age=10ms", "--resends=0")
	w.prints(1, "sent a.txt")

	hangUp(t, "watch.yaml", "exclude: '[oops'\n")
	w.prints(1, "were not reloaded")
	hangUp(t, "watch.yaml", "rate-limit: 25:00,1M\n")
	w.prints(2, "were not reloaded")
	hangUp(t, "watch.yaml", "")
	w.prints(3, "were not reloaded")

	// At the first limit this takes more than an hour.
	writeRandom(t, "in/large", 4<<20)
	hangUp(t, "watch.yaml", "exclude: '*.log'\nrate-limit: ['00:00,off', 'Mon-00:00,off']\nmemory: 32MiB\nmin-age: 1h\n")
	w.prints(1, "sent large")
	w.prints(1, `takes a restart" setting=memory`)
	w.prints(1, `overrides" setting=min-age`)
	if got := w.String(); strings.Contains(got, "b.log") || strings.Count(got, "msg=watching") != 1 {
		t.Error("a new limit alone has changed what is watched")
	}

	hangUp(t, "watch.yaml", "exclude: '*.txt'\n")
	w.prints(1, "sent b.log")
	writeFile(t, "in/c.txt", "left out")
	writeFile(t, "in/d.log", "taken")
	w.prints(1, "sent d.log")
	if w.stop(); strings.Contains(w.String(), "c.txt") || strings.Count(w.String(), "sent large") != 1 {
		t.Error("it has sent what is excluded, or was sent before")
	}
}

func TestHangupReloadsTheFiltersOfAMirrorAndItsReceiver(t *testing.T) {
	sandbox(t)
	writeFile(t, "in/b.log", "later")
	writeFile(t, "in/c.bin", "last")
	writeFile(t, "both.yaml", "watch: {exclude: '*.log'}\nreceive: {exclude: '*.bin'}\n")
	r := startReceiver(t, "out", "--config=both.yaml", "--lease=4s")
	background(t, "watch", "in", "--mirror", "--prefix=m", "--config=both.yaml", "--min-age=10ms")
	r.prints(1, "applied the manifest")
	if !exists("out/m/a.txt") || exists("out/m/b.log") || exists("out/m/c.bin") {
		t.Fatal("the first filters do not hold")
	}

	hangUp(t, "both.yaml", "watch: {exclude: '*.txt'}\n")
	eventually(t, "the files that the filters now take", func() bool { return exists("out/m/b.log") && exists("out/m/c.bin") })
	eventually(t, "the manifest with the new filter", func() bool {
		manifest, _ := os.ReadFile("out/.chunkline/mirrors/m/.manifest")
		return strings.Contains(string(manifest), "*.txt") && !strings.Contains(string(manifest), "*.log")
	})
	// A deletion shows that a manifest with that filter has been applied.
	noError(t, os.Remove("in/c.bin"))
	eventually(t, "the deletion", func() bool { return !exists("out/m/c.bin") })
	if !exists("out/m/a.txt") {
		t.Error("a file was deleted because the sender's filter came to leave it out")
	}
}
