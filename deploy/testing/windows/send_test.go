//go:build windows && wine

package windows

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/windows"
)

func TestWatchWaitsForOtherProgramsAndThenMovesTheFile(t *testing.T) {
	s := newSite(t)
	s.receive()
	out, done := s.dir+`\out\`, s.dir+`\done\`
	s.write(`done\day\taken.txt`, []byte("earlier"))
	for _, name := range []string{`day\taken.txt`, "viewed", "desktop.ini", `$RECYCLE.BIN\deleted`, "~$draft.docx"} {
		s.write(`out\`+name, []byte(name))
	}
	viewer := s.hold(out+"viewed", windows.GENERIC_READ, windows.FILE_SHARE_READ)
	writers := map[string]*os.File{
		"exclusive": s.hold(out+"exclusive", windows.GENERIC_WRITE, 0),
		"shared":    s.hold(out+"shared", windows.GENERIC_WRITE, windows.FILE_SHARE_READ),
	}
	for _, writer := range writers {
		must(writer.WriteString("half"))(t)
	}
	watcher := s.start("watch", out, "--min-age", "200ms", "--after", "move", "--move-to", done)
	for name := range writers {
		s.awaitOutput(watcher, "is open for writing, and waits", name)
	}
	s.awaitOutput(watcher, "stays until it is closed", "viewed", "another program has it open")
	s.await("the file to be moved", func() error { return absent(out + `day\taken.txt`) })
	if got, want := listing(t, s.dest), []string{"day", "viewed"}; !slices.Equal(got, want) {
		t.Errorf("the destination has %q, want %q", got, want)
	}

	check(t, viewer.Close())
	for _, writer := range writers {
		must(writer.WriteString(" and the rest"))(t)
		check(t, writer.Close())
	}
	for name, text := range map[string]string{"viewed": "viewed", "exclusive": "half and the rest", "shared": "half and the rest"} {
		s.await(name+" to be moved", func() error { return errors.Join(absent(out+name), holds(done+name, []byte(text))) })
		check(t, holds(filepath.Join(s.dest, name), []byte(text)))
	}
	beside := must(filepath.Glob(done + `day\taken~*.txt`))(t)
	if len(beside) != 1 {
		t.Fatalf("beside the name that was taken are %q", beside)
	}
	check(t, errors.Join(holds(done+`day\taken.txt`, []byte("earlier")), holds(beside[0], []byte(`day\taken.txt`))))
	if got, want := listing(t, out), []string{"$RECYCLE.BIN", "day", "desktop.ini", "~$draft.docx"}; !slices.Equal(got, want) {
		t.Errorf("the watched directory has %q, want %q", got, want)
	}
	if hasLine(watcher.output(), "level=ERROR") == nil {
		t.Error("the watcher has logged an error")
	}
}

func TestSendExpandsWildcards(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"a.csv", "B.CSV", "[c].csv", ".hidden.csv", "d.txt"} {
		s.write(`out\`+name, nil)
	}
	output := s.run(1, "send", "--dry-run", `out\*.csv`, `out\[?].*`, `out\*.pdf`)
	for _, name := range []string{"a.csv", "B.CSV", "[c].csv"} {
		check(t, hasLine(output, "would send "+name))
	}
	if check(t, hasLine(output, "not sent", "*.pdf")); countLines(output, "would send") != 3 || countLines(output, "level=ERROR") != 1 {
		t.Error("other files were chosen too, or a pattern was not")
	}
}
