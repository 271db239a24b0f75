package system

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chunkline/deploy/testing/rig"
)

// asReceiver begins a block that is a receiver, for which the rig's settings for workers are not meant.
const asReceiver = "unset CHUNKLINE_GROUP CHUNKLINE_STAGING CHUNKLINE_DEST; exec "

func needs(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(err)
	}
}

// output runs a script, and returns what it prints.
func (p *pipeline) output(script string) string {
	p.t.Helper()
	shell, err := p.Shell(script)
	must(p.t, err)
	must(p.t, shell.Succeed(p.ctx))
	return shell.Stdout()
}

// counter is a program that writes 1, 2, 3 and so on to its log, and reopens that on SIGUSR1, since a shell
// under nohup cannot trap SIGHUP. It ends once there is a file named stop, and leaves its last number in the file named last.
const counter = `trap 'exec >>log/app.log' USR1; exec >>log/app.log; echo $$ >app.pid
i=0; until [ -e stop ]; do i=$((i+1)); echo $i; sleep 0.02; done; echo $i >last`

func TestExamplesOfShippingLogs(t *testing.T) {
	needs(t, "logrotate")
	p := start(t, rig.Config{Directory: true})
	host, err := os.Hostname()
	must(t, err)
	logs := filepath.Join(p.Dir, "log")
	must(t, os.Mkdir(logs, 0o700))
	x := p.examplesOf("guide/logs.md", "kafka:9092", strings.Join(servers.Kafka.Brokers, ","), "/srv/incoming", p.Directory,
		"/var/log/app", logs, "/run/app.pid", filepath.Join(p.Dir, "app.pid"), "web-1", host, "--max-wait 1m", "--max-wait 300ms", "-HUP", "-USR1")
	must(t, os.WriteFile(filepath.Join(p.Dir, "logrotate.conf"), []byte(x.take("postrotate")), 0o600))
	x.shell(asReceiver + x.take("chunkline receive"))
	app, watch := x.shell(counter), "exec "+x.take("chunkline watch")
	watcher := x.shell(watch)
	p.awaitOutput(watcher, 2, "published ")
	rotate := func() {
		p.output("logrotate --force --state logrotate.state logrotate.conf")
		p.await("the program to reopen its log", func() error {
			if info, err := os.Stat(filepath.Join(logs, "app.log")); err != nil || info.Size() == 0 {
				return fmt.Errorf("it is empty (error: %w)", err)
			}
			return nil
		})
	}
	rotate()
	rotate()
	p.await("both rotated files to be kept", func() error {
		if names := p.namesUnder("logs/" + host + "/app~"); len(names) < 2 {
			return fmt.Errorf("there are %q", names)
		}
		return nil
	})
	must(t, watcher.Stop(stopLimit))
	rotate()
	rotate()
	x.shell(watch)
	writeFile(t, p.Dir, "stop", nil)
	must(t, app.Succeed(p.ctx))

	want, read := p.output(`seq "$(cat last)"`), x.take("cat app~")
	p.await("every line", func() error {
		if got := p.output(read); got != want {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

func TestExamplesOfBackingUpADatabase(t *testing.T) {
	needs(t, "sqlite3")
	p := start(t, rig.Config{Directory: true})
	x := p.examplesOf("guide/backups.md", "kafka:9092", strings.Join(servers.Kafka.Brokers, ","), "/srv/backups", p.Directory)
	receive, backUp, list := asReceiver+x.take("chunkline receive"), x.take("chunkline send"), x.take("versions list")
	night := func(n int) *rig.Process {
		sender := x.shell(fmt.Sprintf("sqlite3 shop.db 'UPDATE state SET night = %d'; export CHUNKLINE_VERBOSE=true; exec %s", n, backUp))
		p.awaitOutput(sender, 1, "sent db/shop.sql")
		return sender
	}
	p.output("sqlite3 shop.db 'CREATE TABLE state (night); INSERT INTO state VALUES (0)'")
	site := x.shell(receive)
	for n := 1; n <= 6; n++ {
		must(t, night(n).Succeed(p.ctx))
	}
	must(t, site.Stop(stopLimit))
	waiting := []*rig.Process{night(7), night(8)}
	tuesday := time.Now().Format("2006-01-02T15:04:05.000000000Z07:00")
	waiting = append(waiting, night(9))
	x.shell(receive)
	for _, sender := range waiting {
		must(t, sender.Succeed(p.ctx))
	}
	p.exits(x.shell("echo 'this is no database' >shop.db; exec "+backUp), "the command sqlite3 failed")

	var history struct{ Versions []struct{ ID string } }
	p.await("the newest dump and seven more", func() error {
		must(t, json.Unmarshal([]byte(p.output(strings.TrimSpace(list)+" --json")), &history))
		if len(history.Versions) != 8 {
			return fmt.Errorf("the versions are %v", history.Versions)
		}
		return nil
	})
	mentions(t, p.output(list), history.Versions[0].ID, history.Versions[7].ID)
	nights := p.output(fmt.Sprintf(`cd %q; cat db/shop.sql %s*/*/* | grep INSERT | tr -cd '0-9\n' | sort | xargs`, p.Directory, versionsFolder))
	if nights != "2 3 4 5 6 7 8 9\n" {
		t.Errorf("the site has the nights %s", nights)
	}
	p.output(strings.Replace(x.take("versions get"), "2026-03-03", tuesday, 1))
	if got := p.output("sqlite3 restored.db 'SELECT night FROM state'"); got != "8\n" {
		t.Errorf("the night %q was restored, want 8", got)
	}
}
