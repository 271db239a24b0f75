package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chunkline/deploy/testing/bench/internal/report"
)

func TestPublishRewritesOnlyTheTablesThatHaveResults(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/guide/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	var sheet report.Sheet
	sheet.Read(most("A figure", 2, ""), 1)
	for _, m := range sections {
		dir := t.TempDir()
		saved, name := results(dir), filepath.Join(dir, "page.md")
		if err := os.WriteFile(name, manual, 0o644); err != nil {
			t.Fatal(err)
		}
		if saved.publish(name) == nil {
			t.Error("publishing no results succeeded")
		}
		// The shared tables need more than the one measure.
		for _, measure := range []string{m.name, measures[0].name} {
			if err := saved.save(measure, sheet); err != nil {
				t.Fatal(err)
			}
		}
		if err := saved.publish(name); err != nil {
			t.Fatal(err)
		}
		page, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		before, inside, after := splitAt(string(page), m.name)
		wantBefore, _, wantAfter := splitAt(string(manual), m.name)
		if before != wantBefore || after != wantAfter || !strings.Contains(inside, "| A figure |") {
			t.Errorf("with the results of %s the page is:\n%s", m.name, page)
		}
		if _, err := os.Stat(filepath.Join(dir, "page.svg")); err == nil {
			t.Error("a chart was drawn without its results")
		}
	}
}

func splitAt(page, place string) (before, inside, after string) {
	before, rest, _ := strings.Cut(page, "<!-- "+place+" -->")
	inside, after, _ = strings.Cut(rest, "<!-- end -->")
	return before, inside, after
}
