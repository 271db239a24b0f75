//go:build windows && wine

package windows

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/windows"
)

func TestFilesArriveOnAShareAndSurviveARestart(t *testing.T) {
	s := newSite(t)
	s.dest = share + `\in coming`
	receiver := s.receive("--keep-versions", "1")
	files := map[string][]byte{
		"empty": nil, "large.bin": random(1, 34<<20), "read-only": []byte("first"), "Ünï 文件/🙂.txt": []byte("text"),
		strings.Repeat("a folder with a long name/", 12) + "deep": []byte("past 260 characters"),
	}
	for name, data := range files {
		s.write(`out\`+name, data)
	}
	taken := time.Date(2020, 1, 2, 3, 4, 5, 600, time.UTC)
	check(t, os.Chtimes(s.dir+`\out\large.bin`, taken, taken))
	s.run(0, "send", "--delta", `.\out\`)
	for name, data := range files {
		check(t, holds(filepath.Join(s.dest, name), data))
	}
	if got := must(os.Stat(s.dest + `\large.bin`))(t).ModTime(); !got.Equal(taken) {
		t.Errorf("the file has the time %v, want %v", got, taken)
	}
	check(t, absent(`C:\server`))

	// The same share as a URL is the same receiver. It takes a delta, and replaces a file that was made read-only.
	receiver.kill()
	check(t, os.Chmod(s.dest+`\read-only`, 0o444))
	receiver = s.start(slices.Concat([]string{"receive", "file://server/share/in coming", "--keep-versions", "1"}, briskReceiver)...)
	files["large.bin"], files["read-only"] = slices.Insert(files["large.bin"], 1<<20, 'x'), []byte("second")
	s.write(`out\large.bin`, files["large.bin"])
	s.write(`out\read-only`, files["read-only"])
	check(t, hasLine(s.run(0, "send", "-v", "--changed", "--delta", "out"), "sent large.bin", "unchanged and left out"))
	for name, data := range files {
		check(t, holds(filepath.Join(s.dest, name), data))
	}
	if states := must(filepath.Glob(s.dir + `\chunkline\receive-*`))(t); len(states) != 1 {
		t.Errorf("the state directories are %q, want one", states)
	}
	kept := must(filepath.Glob(s.dest + `\.chunkline\versions\read-only~*\*\read-only`))(t)
	if len(kept) != 1 {
		t.Fatalf("the versions are %q, want one", kept)
	}
	s.run(0, "versions", "get", "read-only", "--dest", s.dest, "--version-id", filepath.ToSlash(kept[0][len(s.dest)+1:]), "-o", "got")
	check(t, holds(s.dir+`\got`, []byte("first")))
	s.await("the leftovers to go", func() error {
		if left := must(filepath.Glob(s.dest + `\.chunkline\*\*.part`))(t); left != nil {
			return fmt.Errorf("there are %q", left)
		}
		return nil
	})
}

func TestNamesThatWindowsCannotStoreFailAlone(t *testing.T) {
	s := newSite(t)
	s.dest = dataDrive // a drive's root, which must not be taken for its current directory
	s.receive()
	s.deliver("report", "the first")
	s.deliver("Folder/Data.txt", "the first")
	short := make([]uint16, windows.MAX_PATH)
	must(windows.GetShortPathName(windows.StringToUTF16Ptr(s.dest+".chunkline"), &short[0], uint32(len(short))))(t)

	reasons := map[string]string{
		"report:stream": "may contain ':'", "12:30/a": "may contain ':'", "C:/a": "may contain ':'", "what?": "may contain '?'",
		"a*": "may contain '*'", `<a>`: "may contain '<'", `a|"`: "may contain '|'", `Folder\a`: `may contain '\\'`,
		"report.": "end in a dot or a space", "report /a": "end in a dot or a space",
		"CON": "name of a device", "logs/nul": "name of a device", "COM1/a": "name of a device",
		"REPORT": `"report" is in the way`, "Folder/data.TXT": `"Folder/Data.txt" is in the way`, "folder/other": `"Folder" is in the way`,
		".CHUNKLINE/id": "reserved name", filepath.Base(windows.UTF16ToString(short)) + "/id": `".chunkline" is in the way`,
	}
	failures := make(chan error)
	for path, reason := range reasons {
		go func() {
			if err := s.send(path, []byte("the second"), true); err == nil || !strings.Contains(err.Error(), reason) {
				failures <- errors.Join(fmt.Errorf("%s should fail with %q", path, reason), err)
			} else {
				failures <- nil
			}
		}()
	}
	s.deliver("console.txt", "a name that is only like a device's")
	for range reasons {
		if err := <-failures; err != nil {
			t.Error(err)
		}
	}
	check(t, errors.Join(holds(s.dest+"report", []byte("the first")), holds(s.dest+`Folder\Data.txt`, []byte("the first"))))
	got := slices.Concat(listing(t, s.dest), listing(t, s.dest+"Folder"))
	if want := []string{"Folder", "console.txt", "report", "Data.txt"}; !slices.Equal(got, want) {
		t.Errorf("the destination has %q, want %q", got, want)
	}
}

func TestAFileThatIsBeingReadIsReplacedOnceItIsClosed(t *testing.T) {
	s := newSite(t)
	receiver := s.receive()
	shares := map[string]uint32{
		"viewed": windows.FILE_SHARE_READ, "locked": 0, "large": windows.FILE_SHARE_READ,
		"scanned": windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE, // which is in the way on FAT, on shares and under Wine
	}
	newer := map[string][]byte{"viewed": []byte("new"), "locked": []byte("new"), "scanned": []byte("new"), "large": random(1, 17<<20)}
	var held []*os.File
	for name, share := range shares {
		s.deliver(name, "old")
		held = append(held, s.hold(filepath.Join(s.dest, name), windows.GENERIC_READ, share))
	}
	for name, data := range newer {
		check(t, s.send(name, data, false))
	}
	// A path that is denied fails at its third try if other files arrive meanwhile, and these must outlast that.
	fewest := func() (tries int) {
		output := receiver.output()
		// A file that is shared with no one cannot even be examined.
		tries = countLines(output, "a task failed", "path=locked", windows.ERROR_SHARING_VIOLATION.Error())
		for _, name := range []string{"viewed", "scanned", "large"} {
			tries = min(tries, countLines(output, "a task failed", "path="+name, "is open in another program"))
		}
		return tries
	}
	for try := 1; try <= 4; try++ {
		s.await("another try at each file", func() error {
			if tries := fewest(); tries < try {
				return fmt.Errorf("one has had %d", tries)
			}
			return nil
		})
		s.deliver(fmt.Sprint("other-", try), "other")
	}
	check(t, holds(s.dest+`\viewed`, []byte("old")))
	for _, file := range held {
		check(t, file.Close())
	}
	for name, data := range newer {
		s.awaitFile(name, data)
	}
}

func TestAFullDiskLosesNothing(t *testing.T) {
	s := newSite(t)
	if _, err := os.Stat(smallDrive); err != nil {
		t.Skip("test.sh could not mount a small drive:", err)
	}
	s.dest = smallDrive + "incoming"
	receiver := s.receive()
	s.deliver("first", "first")
	filler := smallDrive + "filler"
	if err := os.WriteFile(filler, make([]byte, 8<<20), 0o666); !errors.Is(err, windows.ERROR_DISK_FULL) {
		t.Fatalf("filling the disk gave %v", err)
	}
	large := random(1, 2<<20)
	check(t, errors.Join(s.send("small", []byte("small"), false), s.send("large", large, false)))
	s.awaitOutput(receiver, "space in the directory", windows.ERROR_DISK_FULL.Error())
	check(t, os.Remove(filler))
	s.awaitFile("small", []byte("small"))
	s.awaitFile("large", large)

	// A file that does not fit is left in Kafka, which takes knowing the free space.
	check(t, s.send("too large", random(2, 17<<20), false))
	s.awaitOutput(receiver, "waits in Kafka", "too large", "is free")
	s.deliver("last", "last")
}

// Windows cannot grow a file that is mapped, so the ledger's database first lets go of its mapping.
func TestAFullStateDirectoryLosesNothing(t *testing.T) {
	s := newSite(t)
	if _, err := os.Stat(stateDrive); err != nil {
		t.Skip("test.sh could not mount a small drive:", err)
	}
	receiver := s.receive("--state-dir", stateDrive+"receiver")
	s.write(`out\first`, []byte("first"))
	s.start("watch", "out", "--min-age", "0s")
	s.awaitFile("first", []byte("first"))
	filler := stateDrive + "filler"
	if err := os.WriteFile(filler, make([]byte, 8<<20), 0o666); !errors.Is(err, windows.ERROR_DISK_FULL) {
		t.Fatalf("filling the disk gave %v", err)
	}
	var names []string
	for i := range 60 { // so many that the Raft log has to grow
		names = append(names, fmt.Sprint(strings.Repeat("long ", 40), i))
		s.write(`out\`+names[i], []byte(names[i]))
	}
	s.awaitOutput(receiver, "waiting for space for the Raft log")
	check(t, os.Remove(filler))
	for _, name := range names {
		s.awaitFile(name, []byte(name))
	}
}
