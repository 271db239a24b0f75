package system

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chunkline/deploy/testing/rig"
)

func TestSendersDestroyNoLastCopy(t *testing.T) {
	t.Parallel()
	cases := func(t *testing.T, p *pipeline) {
		for name, run := range map[string]func(*pipeline){
			"camera": cameraReusesItsName, "hosts": twoHostsSendOneName, "log": datedLogIsRotated, "pipe": pipeFails,
		} {
			t.Run(name, func(t *testing.T) { run(&pipeline{p.Pipeline, t, p.ctx}) })
		}
	}
	t.Run("bucket", func(t *testing.T) { cases(t, start(t, rig.Config{Workers: 1})) })
	t.Run("receiver", func(t *testing.T) {
		r := newReceiver(t, rig.Config{Directory: true})
		r.start()
		cases(t, r.pipeline)
	})
}

// watchAs starts a watcher of a new directory, with a source and a journal of its own.
func (p *pipeline) watchAs(host string, flags ...string) (dir string, watcher *rig.Process) {
	p.t.Helper()
	dir = p.t.TempDir()
	watcher, err := p.StartSender(host, "watch", append([]string{dir, "--min-age", "100ms", "--source", host}, flags...)...)
	must(p.t, err)
	p.t.Cleanup(watcher.Kill)
	return dir, watcher
}

func cameraReusesItsName(p *pipeline) {
	dir, _ := p.watchAs("camera", "--after", "delete")
	pictures := [][]byte{random(3000), random(3000), random(2000)}
	for _, picture := range pictures {
		writeFile(p.t, dir, "snapshot.jpg", picture)
		p.awaitTaken(dir, "snapshot.jpg")
	}
	p.holds("snapshot.jpg", pictures[2])
	p.hasUnder("snapshot~", pictures[:2]...)
}

func twoHostsSendOneName(p *pipeline) {
	var dirs []string
	reports := [][]byte{[]byte("north,1\n"), []byte("south,2\n")}
	for i, host := range []string{"north", "south"} {
		dir, _ := p.watchAs(host, "--after", "delete")
		writeFile(p.t, dir, "report.csv", reports[i])
		dirs = append(dirs, dir)
	}
	for _, dir := range dirs {
		p.awaitTaken(dir, "report.csv")
	}
	p.hasUnder("report", reports...)
}

func datedLogIsRotated(p *pipeline) {
	needs(p.t, "logrotate")
	dir, watcher := p.watchAs("web", "--prefix", "logs/{yyyy}/{mm}/{dd}", "--include", "*.log", "--max-wait", "200ms")
	must(p.t, os.Chmod(dir, 0o700))
	log, config := filepath.Join(dir, "app.log"), filepath.Join(p.t.TempDir(), "logrotate.conf")
	must(p.t, os.WriteFile(config, fmt.Appendf(nil, "%q {\nrotate 5\ncreate\n}\n", log), 0o600))
	p.output(fmt.Sprintf("seq 100 >%q", log))
	p.awaitOutput(watcher, 1, "sent logs/")
	for first := 101; first < 500; first += 150 {
		p.output(fmt.Sprintf("seq %d %d >>%q; logrotate --force --state %[4]q.state %[4]q", first, first+149, log, config))
	}
	p.output(fmt.Sprintf("seq 551 600 >>%q", log))
	p.await("all 600 lines", func() error {
		lines := map[string]bool{}
		for _, name := range p.namesUnder("logs/") {
			content, err := p.Read(p.ctx, name)
			if err != nil {
				return err
			}
			for line := range strings.Lines(string(content)) {
				lines[line] = true
			}
		}
		if len(lines) != 600 {
			return fmt.Errorf("%d have arrived", len(lines))
		}
		return nil
	})
}

func pipeFails(p *pipeline) {
	const send = " | chunkline send --wait --name dump.sql -"
	p.output("echo 'a good dump'" + send)
	p.output("false" + send)
	p.holds("dump.sql", nil)
	p.hasUnder(versionsFolder, []byte("a good dump\n"))

	// A program whose status is checked may well have less to say than last time.
	p.output("for dump in longer short; do chunkline send --wait --name checked.sql --exec -- echo $dump; done")
	p.hasUnder(versionsFolder, []byte("a good dump\n"))
}
