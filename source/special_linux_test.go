package source_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// litter fills the directory with what cannot be sent, among files that can.
func (r *rig) litter() (good map[string][]byte, bad []string) {
	good = map[string][]byte{"0-empty": r.write("0-empty", 0)}
	for _, name := range []string{"a", "b", "e", "g", "m", "y", "caf\u00e9", "cafe\u0301", "with space+%#?", "z"} {
		good[name] = r.write(name, 10)
	}
	bad = []string{"bell\a", "latin\xe9", strings.Repeat(strings.Repeat("d", 219)+"/", 5) + "f"}
	for _, name := range bad {
		r.write(name, 10)
	}
	outside := filepath.Join(r.TempDir(), "outside")
	r.must(os.WriteFile(outside, []byte("private"), 0o600))
	for name, target := range map[string]string{"dangling": "nowhere", "loop": ".", "out": outside} {
		r.must(os.Symlink(target, r.local(name)))
		bad = append(bad, name)
	}
	r.must(syscall.Mkfifo(r.local("fifo"), 0o600))
	r.must(syscall.Mknod(r.local("socket"), syscall.S_IFSOCK|0o600, 0))
	bad = append(bad, "fifo", "socket")
	if os.Getuid() != 0 {
		r.must(os.WriteFile(r.local("locked"), []byte("private"), 0))
		bad = append(bad, "locked")
	}
	slices.Sort(bad)
	return good, bad
}

func (r *rig) expectOnly(good map[string][]byte, bad []string) {
	r.Helper()
	received := r.received()
	for name, data := range good {
		r.expect(received[name], data)
	}
	if len(received) != len(good) {
		r.Errorf("%d paths arrived, want %d", len(received), len(good))
	}
	_, failed := r.reported()
	r.equal("failed", failed, bad...)
}

func TestSendNamesWhatItCannotSend(t *testing.T) {
	r := newRig(t)
	good, bad := r.litter()
	r.mentions(r.sendAll().wait(), "not sent")
	r.expectOnly(good, bad)
}

func TestWatchNamesOnceWhatItCannotSend(t *testing.T) {
	r := newRig(t)
	good, bad := r.litter()
	watcher := r.watchAll()
	r.awaitSent(len(good))

	r.write("bell\a", 20)
	r.must(os.Chmod(r.dir, 0o750)) // makes the watcher stat everything again
	good["late"] = []byte("late")
	r.drop("late", good["late"])
	r.awaitSent(len(good))
	r.must(watcher.stop())
	r.expectOnly(good, bad)
}

// Root may read anything, so as root the two tests above run once more, as another user.
func TestUnreadableFilesAsAnotherUser(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("the other tests have an unreadable file")
	}
	const nobody = 65534
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run", "WhatItCannotSend$")
	cmd.Dir, cmd.Env = "/", []string{"TMPDIR=/tmp"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if output, err := cmd.CombinedOutput(); err != nil || strings.Count(string(output), "--- PASS") != 2 {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestSendFollowsALinkThatItIsGiven(t *testing.T) {
	r := newRig(t)
	data := r.write("target/f", 10)
	r.must(os.Symlink("target", r.local("dir")))
	r.must(os.Symlink("target/f", r.local("file")))
	r.must(r.send(r.local("dir"), r.local("file")).wait())
	r.expectOnly(map[string][]byte{"f": data, "file": data}, nil)
}
