package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEveryRemovedFileMustBeFound(t *testing.T) {
	var u reused
	dir := t.TempDir()
	name := filepath.Join(dir, "0.bin")
	// File 1 is removed, and 2 is overwritten by 3. An attempt without overwrite finds the name taken.
	for i, overwrite := range []bool{false, false, false, true} {
		if i == 1 {
			if err := os.Remove(name); err != nil {
				t.Fatal(err)
			}
		}
		if err := u.put(name, filepath.Join(dir, "next"), 100, overwrite); err != nil {
			t.Fatal(err)
		}
	}
	if kept, err := u.check(map[string]uint64{"0.bin": 3, "0~a.bin": 1}); kept != 1 || err != nil {
		t.Errorf("%d files count as kept, with the error %v", kept, err)
	}
	for want, found := range map[string]map[string]uint64{
		"numbers [1]":    {"0.bin": 3, "0~a.bin": 2},
		"numbers [3]":    {"0.bin": 1},
		"proves nothing": {"0.bin": 3, "1.bin": 1},
	} {
		if _, err := u.check(found); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gives %v, want %q", found, err, want)
		}
	}
}

func TestMarkerNeedsItsWholeBatch(t *testing.T) {
	dir := t.TempDir()
	write := func(path string, data []byte) {
		if err := replaceFile(filepath.Join(dir, path), data); err != nil {
			t.Fatal(err)
		}
	}
	if marked, err := checkBatch(dir, 7); marked || err != nil {
		t.Errorf("without a marker: %t, %v", marked, err)
	}
	write(batchPath(7, markerName), nil)
	for i := range batchFiles {
		if _, err := checkBatch(dir, 7); err == nil {
			t.Errorf("a marker over %d files passes", i)
		}
		write(batchPath(7, fmt.Sprint(i)), content(batchPath(7, fmt.Sprint(i)), 1, 100))
	}
	if marked, err := checkBatch(dir, 7); !marked || err != nil {
		t.Errorf("with all files: %t, %v", marked, err)
	}
}
