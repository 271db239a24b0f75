package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestContributingNamesCodeThatExists(t *testing.T) {
	const root = "../.."
	page, err := os.ReadFile(filepath.Join(root, "CONTRIBUTING.md"))
	if err != nil {
		t.Fatal(err)
	}
	// This matches `a/path`, and `Name` in `a/file.go`.
	mentions := regexp.MustCompile("(?:`([\\w.]+)`\\s+in\\s+)?`([\\w.-]+/[\\w./-]*)`").FindAllStringSubmatch(string(page), -1)
	if len(mentions) == 0 {
		t.Fatal("CONTRIBUTING.md names no path")
	}
	for _, m := range mentions {
		name, path := m[1], filepath.Join(root, m[2])
		if _, err := os.Stat(path); err != nil {
			t.Errorf("CONTRIBUTING.md names %s: %v", m[2], err)
			continue
		}
		if name == "" || filepath.Ext(path) != ".go" {
			continue
		}
		code, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		declaration := `(?m)^(type|func|func \(.*?\)) ` + name[strings.LastIndex(name, ".")+1:] + `\b`
		if !regexp.MustCompile(declaration).Match(code) {
			t.Errorf("CONTRIBUTING.md looks for %s in %s, which does not declare it", name, m[2])
		}
	}
}
