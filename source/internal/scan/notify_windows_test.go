package scan

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"chunkline/source/internal/model"
)

func TestOneWatchReportsTheDirectoriesThatWereListed(t *testing.T) {
	root := t.TempDir()
	if err := errors.Join(os.MkdirAll(root+`\a\b`, 0o777), os.Mkdir(root+`\skipped`, 0o777)); err != nil {
		t.Fatal(err)
	}
	tree := Tree{Root: root, Skip: func(base string) bool { return base == "skipped" }}
	d := Directory{Tree: tree, Notifier: NewNotifier(slog.New(slog.DiscardHandler), tree)}
	defer d.Notifier.Close()
	d.Scan(".")(func(model.Observation) bool { return true })

	// Wine watches a subdirectory only if it has seen that being created.
	if err := errors.Join(os.Mkdir(root+`\new`, 0o777), os.WriteFile(root+`\skipped\file`, nil, 0o666)); err != nil {
		t.Fatal(err)
	}
	names := map[string]struct{}{}
	await := func(name string) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			d.Notifier.Take(names)
			if _, seen := names[name]; seen {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("%s was not reported, but %v", name, names)
			}
		}
	}
	await("new")
	d.Scan("new")(func(model.Observation) bool { return true })
	if err := os.WriteFile(root+`\new\file`, nil, 0o666); err != nil {
		t.Fatal(err)
	}
	await("new/file")
	if _, seen := names["skipped/file"]; seen {
		t.Error("a file in an excluded directory was reported")
	}
}

func TestNotifiedNamesAreSpelledAsInAListing(t *testing.T) {
	root := t.TempDir()
	if err := errors.Join(os.Mkdir(root+`\Folder`, 0o777), os.WriteFile(root+`\Folder\A long report.pdf`, nil, 0o666)); err != nil {
		t.Fatal(err)
	}
	short := make([]uint16, windows.MAX_PATH)
	if _, err := windows.GetShortPathName(windows.StringToUTF16Ptr(root+`\Folder\A long report.pdf`), &short[0], windows.MAX_PATH); err != nil {
		t.Fatal(err)
	}
	for given, want := range map[string]string{
		`FOLDER\a LONG report.pdf`: "Folder/A long report.pdf", `folder\gone`: "Folder/gone", "folder": "Folder",
		`Folder\` + filepath.Base(windows.UTF16ToString(short)): "Folder/A long report.pdf",
	} {
		if got, isDir := listedAs(root, given); got != want || isDir != (want == "Folder") {
			t.Errorf("%s is listed as %q, a directory: %v; want %q", given, got, isDir, want)
		}
	}
}
