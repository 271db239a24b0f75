//go:build windows && wine

package windows

import (
	"errors"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/windows"
)

func TestMirrorFollowsChangesAndWaitsForAReader(t *testing.T) {
	s := newSite(t)
	receiver := s.receive()
	for _, name := range []string{"stays", "changes", `old\goes`, "viewed"} {
		s.write(`tree\`+name, []byte(name))
	}
	check(t, os.MkdirAll(s.dir+`\tree\empty`, 0o777))
	mirror := []string{"send", "--mirror", "--prefix", "app", "--max-delete", "100%", "tree"}
	s.run(0, mirror...)
	copied := s.dest + `\app\`
	if got, want := listing(t, copied), []string{"changes", "empty", "old", "stays", "viewed"}; !slices.Equal(got, want) {
		t.Fatalf("the mirror has %q, want %q", got, want)
	}

	viewer := s.hold(copied+"viewed", windows.GENERIC_READ, windows.FILE_SHARE_READ)
	s.write(`tree\changes`, []byte("changed"))
	check(t, errors.Join(os.RemoveAll(s.dir+`\tree\old`), os.Remove(s.dir+`\tree\viewed`)))
	sender := s.start(mirror...)
	s.awaitOutput(receiver, "a task failed", "app/viewed", windows.ERROR_SHARING_VIOLATION.Error())
	check(t, viewer.Close())
	if s.finish(sender, 0); countLines(sender.output(), "app/stays") > 0 {
		t.Error("a file was sent that had not changed")
	}
	if got, want := listing(t, copied), []string{"changes", "empty", "stays"}; !slices.Equal(got, want) {
		t.Errorf("the mirror has %q, want %q", got, want)
	}
	check(t, errors.Join(holds(copied+"changes", []byte("changed")), holds(copied+"stays", []byte("stays"))))

	// Windows takes each new name for the old one, which therefore has to go first.
	for old, renamed := range map[string]string{"stays": "Stays", "empty": "Empty"} { // Wine ignores such a rename in one step
		check(t, errors.Join(os.Rename(s.dir+`\tree\`+old, s.dir+`\aside`), os.Rename(s.dir+`\aside`, s.dir+`\tree\`+renamed)))
	}
	s.run(0, mirror...)
	if got, want := listing(t, copied), []string{"Empty", "Stays", "changes"}; !slices.Equal(got, want) {
		t.Errorf("the mirror has %q, want %q", got, want)
	}
}
