package system

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

const anotherUser = 65534

// unprivileged runs a command without capabilities, so that it cannot ask whether another user's file has a writer.
var unprivileged = []string{"setpriv", "--bounding-set=-all", "--inh-caps=-all"}

// startUnder starts a watcher through a wrapper, which is a command that ends by executing its further arguments.
func (p *pipeline) startUnder(wrapper, env []string, dir string, flags ...string) *rig.Process {
	p.t.Helper()
	if out, err := exec.Command(wrapper[0], slices.Concat(wrapper[1:], []string{"true"})...).CombinedOutput(); err != nil {
		p.t.Skipf("%s does not work here: %v: %s", wrapper[0], err, out)
	}
	own := []string{program, "watch", dir, "--topic", p.Topic, "--min-age", "100ms", "--state-dir", filepath.Join(p.Dir, "watcher")}
	watcher, err := p.Spawn("watch", wrapper[0], env, slices.Concat(wrapper[1:], own, flags)...)
	must(p.t, err)
	return watcher
}

// watchUnder is startUnder for a watcher that reaches Kafka.
func (p *pipeline) watchUnder(wrapper []string, dir string, flags ...string) *rig.Process {
	p.t.Helper()
	watcher := p.startUnder(wrapper, servers.Kafka.Env(), dir, flags...)
	p.awaitOutput(watcher, 1, "watching")
	return watcher
}

// watchUnprivileged starts a watcher that takes its files away. It returns once that has taken one, and so gets the
// directory's notifications.
func (p *pipeline) watchUnprivileged(dir string, flags ...string) *rig.Process {
	p.t.Helper()
	watcher := p.watchUnder(unprivileged, dir, flags...)
	writeFile(p.t, dir, "own", nil)
	p.awaitTaken(dir, "own")
	return watcher
}

// openAsAnotherUser creates another user's file with some text, and returns it open for writing.
func openAsAnotherUser(t *testing.T, dir, name, text string) *os.File {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can create another user's file")
	}
	must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
	file, err := os.Create(filepath.Join(dir, name))
	must(t, err)
	t.Cleanup(func() { file.Close() })
	must(t, errors.Join(file.Chown(anotherUser, anotherUser), file.Chmod(0o644)))
	appendText(t, file, text)
	return file
}

func appendText(t *testing.T, file *os.File, text string) {
	t.Helper()
	_, err := file.WriteString(text)
	must(t, err)
}

func TestSenderKeepsAnotherUsersLogUntilItIsSeenToClose(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	dir := t.TempDir()
	log := openAsAnotherUser(t, dir, "app.log", "first\n")
	watcher := p.watchUnprivileged(dir, "--max-wait", "300ms", "--after", "delete")
	p.arrivesAt("app.log", []byte("first\n"))
	p.awaitOutput(watcher, 1, "lacks CAP_LEASE, and no notification has shown")
	fileHolds(t, dir, "app.log", []byte("first\n"))

	must(t, os.Rename(log.Name(), log.Name()+".1")) // a rotation does not close it
	p.awaitOutput(watcher, 2, "lacks CAP_LEASE, and no notification has shown")
	appendText(t, log, "second\n")
	p.awaitOutput(watcher, 1, "it has a writer")
	fileHolds(t, dir, "app.log.1", []byte("first\nsecond\n"))

	appendText(t, log, "third\n")
	must(t, log.Close())
	p.awaitTaken(dir, "app.log.1")
	p.holds("app.log.1", []byte("first\nsecond\nthird\n"))
}

func TestSenderClearsASpoolOfAnotherUsersFiles(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	dir, outside := t.TempDir(), t.TempDir()
	for _, name := range []string{"moved", "linked", "folder/deep/moved"} {
		must(t, openAsAnotherUser(t, outside, name, name).Close())
	}
	must(t, openAsAnotherUser(t, dir, "renamed.tmp", "renamed").Close())
	watcher := p.watchUnprivileged(dir, "--after", "delete")

	stalled := openAsAnotherUser(t, dir, "stalled.part", "half")
	must(t, openAsAnotherUser(t, dir, "closed", "closed").Close())
	must(t, errors.Join(
		os.Rename(stalled.Name(), filepath.Join(dir, "stalled")),
		os.Rename(filepath.Join(dir, "renamed.tmp"), filepath.Join(dir, "renamed")),
		os.Rename(filepath.Join(outside, "moved"), filepath.Join(dir, "moved")),
		os.Rename(filepath.Join(outside, "folder"), filepath.Join(dir, "folder")),
		os.Link(filepath.Join(outside, "linked"), filepath.Join(dir, "linked")),
	))
	for _, name := range []string{"closed", "renamed", "moved", "linked", "folder/deep/moved"} {
		p.awaitTaken(dir, name)
		p.holds(name, []byte(name))
	}
	p.awaitOutput(watcher, 1, "waits until it is closed")
	appendText(t, stalled, " and the rest")
	must(t, stalled.Close())
	p.awaitTaken(dir, "stalled")
	p.holds("stalled", []byte("half and the rest"))
	if sent := strings.Count(watcher.Stdout(), "sent stalled"); sent != 1 {
		t.Errorf("the stalled file was sent %d times", sent)
	}
}

func TestSenderRemembersAcrossARestartThatAFileWasClosed(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	dir := t.TempDir()
	must(t, openAsAnotherUser(t, dir, "unseen", "unseen").Close())
	watcher := p.watchUnder(unprivileged, dir)
	p.awaitOutput(watcher, 1, "published unseen")
	must(t, openAsAnotherUser(t, dir, "seen", "seen").Close())
	p.awaitOutput(watcher, 1, "published seen")
	must(t, watcher.Stop(stopLimit))

	watcher = p.watchUnder(unprivileged, dir, "--after", "delete")
	p.awaitTaken(dir, "seen")
	p.awaitOutput(watcher, 1, "--closed-after")
	fileHolds(t, dir, "unseen", []byte("unseen"))
	must(t, watcher.Stop(stopLimit))

	p.watchUnder(unprivileged, dir, "--after", "delete", "--closed-after", "200ms")
	p.awaitTaken(dir, "unseen")
}

func TestSenderSeesAFileCloseWhileItWaitsForKafka(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, openAsAnotherUser(t, dir, "early", "").Close())
	broker, err := services.StartPrivateKafka(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(broker.Kill)
	p := launch(t, patience, brisk(rig.Config{Services: &services.Set{Kafka: broker, S3: servers.S3}}))
	address, err := services.FreeAddr()
	must(t, err)
	broker.Kill()
	watcher := p.startUnder(unprivileged, broker.Env(), dir, "--after", "delete", "--listen", address)
	p.awaitMetric(rig.Server{URL: "http://" + address}, "chunkline_sender_backlog_files", "", 1) // so it has listed the directory
	must(t, openAsAnotherUser(t, dir, "f", "content").Close())

	must(t, broker.Start(p.ctx))
	p.awaitOutput(watcher, 1, "watching")
	_, err = p.Spawn("receive", program, broker.Env(), "receive", t.TempDir(), "--topic", p.Topic)
	must(t, err)
	p.awaitTaken(dir, "f")
}

// Under fs.protected_hardlinks=1, which most distributions set, the watcher may not link to this file.
func TestSenderPutsBackAnotherUsersFileThatItCannotMove(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	dir, outside, done := t.TempDir(), t.TempDir(), t.TempDir()
	must(t, openAsAnotherUser(t, outside, "folder/f", "content").Close())
	writeFile(t, done, "folder", nil) // where a directory is needed
	watcher := p.watchUnprivileged(dir, "--after", "move", "--move-to", done)
	must(t, os.Rename(filepath.Join(outside, "folder"), filepath.Join(dir, "folder")))
	p.awaitOutput(watcher, 1, "could not be taken away")
	if names, err := filepath.Glob(filepath.Join(dir, "folder/*")); len(names) != 1 {
		t.Errorf("the folder has %q (error: %v)", names, err)
	}
	fileHolds(t, dir, "folder/f", []byte("content"))
}

func TestSenderNamesTheInotifyLimitThatItReaches(t *testing.T) {
	p := start(t, rig.Config{})
	for limit, value := range map[string]string{"watches": "1", "instances": "0"} {
		dir := t.TempDir()
		writeFile(t, dir, "a/"+limit, nil)
		// A user namespace has limits of its own.
		script := "echo " + value + " >/proc/sys/user/max_inotify_" + limit + ` && exec "$@"`
		watcher := p.watchUnder([]string{"unshare", "--map-root-user", "sh", "-c", script, "sh"}, dir)
		p.awaitOutput(watcher, 1, "sent a/"+limit)
		mentions(t, watcher.Stderr(), "fs.inotify.max_user_"+limit)
		must(t, watcher.Stop(stopLimit))
	}
}
