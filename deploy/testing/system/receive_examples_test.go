package system

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chunkline/deploy/testing/rig"
)

func TestExamplesOfReceiving(t *testing.T) {
	r := newReceiver(t, rig.Config{Directory: true})
	address := strings.TrimPrefix(r.server.URL, "http://")
	x := r.examplesOf("guide/receiving.md",
		"kafka:9092", strings.Join(servers.Kafka.Brokers, ","), "berlin", r.Group,
		"c1=127.0.0.1:7400", "c1="+address+" --listen "+address, "127.0.0.1:7400", address, "/srv/incoming", r.Directory)
	serve := func(command string) *rig.Process {
		return x.shell("unset CHUNKLINE_GROUP CHUNKLINE_STAGING CHUNKLINE_DEST; exec " + command)
	}
	listening, named := x.take("--listen"), x.take("--group berlin /srv")
	var others []*rig.Process
	for _, text := range []string{"--include", "--from now", "chunkline receive"} {
		others = append(others, serve(strings.Replace(x.take(text), r.Directory, t.TempDir(), 1)))
	}
	for _, other := range others {
		r.awaitOutput(other, 1, "group=chunkline-")
	}
	// The receiver that will move has the flags of two examples.
	_, listen, _ := strings.Cut(listening, " --listen")
	r.process = serve(strings.TrimSpace(named) + " --listen" + strings.TrimSuffix(listen, r.Directory+"\n"))
	r.awaitReadiness(r.server, http.StatusOK, "")
	kept, taken := small("kept.pdf"), small("taken.pdf")
	r.deliver(kept, taken)
	for _, other := range others {
		r.awaitOutput(other, 1, "received kept.pdf")
	}
	before := r.stat(kept.Path)
	half := large("half")
	r.stage(stripe(half, 0))
	r.stop()
	must(t, os.Remove(filepath.Join(r.Directory, taken.Path)))
	for _, folder := range []string{"uploads", "staging"} {
		must(t, os.RemoveAll(filepath.Join(r.Directory, ".chunkline", folder)))
	}

	meanwhile := large("meanwhile")
	r.produce(meanwhile.All(1), stripe(half, 1))
	serve(x.take("chunkline coordinator"))
	serve(x.take("chunkline worker"))
	r.arrives(meanwhile, half)
	if files, err := r.Files(r.ctx); len(files) != 2 || !os.SameFile(before, r.stat(kept.Path)) {
		t.Errorf("the cluster did not go on where the receiver had stopped: it has %+v (error: %v)", files, err)
	}
	r.absent(taken)
}
