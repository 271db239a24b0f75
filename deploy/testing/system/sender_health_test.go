package system

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

func (p *pipeline) watchAndListen(dir string, flags ...string) (*rig.Process, rig.Server) {
	p.t.Helper()
	address, err := services.FreeAddr()
	must(p.t, err)
	process, err := p.StartSender("watcher", "watch", rig.Override([]string{dir, "--listen", address, "--min-age", "0s"}, flags)...)
	must(p.t, err)
	return process, rig.Server{URL: "http://" + address}
}

func TestWatcherIsNotReadyWhileItsDirectoryIsGone(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	inbox := filepath.Join(t.TempDir(), "inbox")
	must(t, os.Mkdir(inbox, 0o755))
	process, watcher := p.watchAndListen(inbox)
	p.awaitReadiness(watcher, http.StatusOK, "ok")

	must(t, os.Remove(inbox))
	p.awaitReadiness(watcher, http.StatusServiceUnavailable, inbox+" is gone")
	p.awaitMetric(watcher, "chunkline_sender_ready", "", 0)
	p.awaitOutput(process, 1, "the watcher is not ready")
	mentions(t, process.Stderr(), "is gone")

	content := random(10)
	replaceFile(t, inbox, "later", content)
	p.awaitReadiness(watcher, http.StatusOK, "ok")
	p.awaitOutput(process, 1, "has cleared")
	p.arrivesAt("later", content)
}

func TestWatcherIsNotReadyWhileItsVolumeIsUnmounted(t *testing.T) {
	p := start(t, rig.Config{})
	address, err := services.FreeAddr()
	must(t, err)
	inbox, watcher := t.TempDir(), rig.Server{URL: "http://" + address}
	args := append(mountWrapper(t, "-t tmpfs", inbox), program, "watch", inbox, "--listen", address, "--state-dir", t.TempDir())
	process, err := p.Spawn("watch", args[0], p.kafkaEnv(), args[1:]...)
	must(t, err)
	inItsNamespace := func(command ...string) {
		t.Helper()
		enter := []string{"--target", strconv.Itoa(process.PID()), "--user", "--mount", "--preserve-credentials"}
		if out, err := exec.Command("nsenter", append(enter, command...)...).CombinedOutput(); err != nil {
			t.Skipf("%s is not permitted here: %v: %s", command[0], err, out)
		}
	}
	p.awaitReadiness(watcher, http.StatusOK, "ok")
	inItsNamespace("umount", "--lazy", inbox)
	p.awaitReadiness(watcher, http.StatusServiceUnavailable, inbox+" is no longer mounted")
	inItsNamespace("mount", "-t", "tmpfs", "none", inbox)
	p.awaitReadiness(watcher, http.StatusOK, "ok")
}

func TestWatcherWithoutKafkaIsNotReadyAndReportsItsBacklog(t *testing.T) {
	t.Parallel()
	broker, err := services.StartPrivateKafka(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(broker.Kill)
	p := launch(t, patience, brisk(rig.Config{Services: &services.Set{Kafka: broker, S3: servers.S3}}))
	inbox := t.TempDir()
	process, watcher := p.watchAndListen(inbox)
	p.awaitReadiness(watcher, http.StatusOK, "ok")

	broker.Kill()
	p.awaitReadiness(watcher, http.StatusServiceUnavailable, "cannot reach Kafka")
	p.awaitOutput(process, 1, "the watcher is not ready")
	p.awaitOutput(process, 1, "cannot reach Kafka")

	replaceFile(t, inbox, "a", random(700))
	replaceFile(t, inbox, "b", random(300))
	hasBacklog := func() {
		t.Helper()
		p.awaitMetric(watcher, "chunkline_sender_backlog_bytes", "", 1000)
		s := p.awaitMetric(watcher, "chunkline_sender_backlog_files", "", 2)
		if age := s.sum("chunkline_sender_backlog_oldest_seconds", ""); age <= 0 {
			t.Errorf("the oldest file is %v seconds old", age)
		}
	}
	hasBacklog()
	process.Kill()
	_, watcher = p.watchAndListen(inbox)
	hasBacklog()
	p.awaitReadiness(watcher, http.StatusServiceUnavailable, "cannot reach Kafka")

	must(t, broker.Start(p.ctx))
	p.awaitReadiness(watcher, http.StatusOK, "ok")
	p.awaitMetric(watcher, "chunkline_sender_bytes_total", "", 1000)
	for _, name := range []string{"files", "bytes", "oldest_seconds"} {
		p.awaitMetric(watcher, "chunkline_sender_backlog_"+name, "", 0)
	}
}
