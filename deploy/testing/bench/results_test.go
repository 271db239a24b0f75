package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chunkline/deploy/testing/bench/internal/report"
)

func TestPublishRewritesOnlyTheTablesThatHaveResults(t *testing.T) {
	var sheet report.Sheet
	sheet.Read(most("A figure", 2, ""), 1)
	for _, m := range sections {
		root := copyPages(t)
		saved := results(t.TempDir())
		if saved.publish(root) == nil {
			t.Error("publishing no results succeeded")
		}
		// The shared tables need more than the one measure.
		if err := errors.Join(saved.save(m.name, sheet), saved.save(measures[0].name, sheet), saved.publish(root)); err != nil {
			t.Fatal(err)
		}
		page := readPage(t, root, tablesPage)
		before, inside, after := splitAt(page, m.name)
		wantBefore, _, wantAfter := splitAt(readPage(t, repository, tablesPage), m.name)
		if before != wantBefore || after != wantAfter || !strings.Contains(inside, "| A figure |") {
			t.Errorf("with the results of %s the page is:\n%s", m.name, page)
		}
		if readPage(t, root, headlinesPage) != readPage(t, repository, headlinesPage) {
			t.Error("the headlines changed without their results")
		}
		if _, err := os.Stat(filepath.Join(root, chartFile)); err == nil {
			t.Error("a chart was drawn without its results")
		}
	}
}

func TestPublishPutsOnlyTheHeadlinesIntoTheManual(t *testing.T) {
	var sheet report.Sheet
	sheet.Read(most("A figure", 2, ""), 1)
	for _, h := range headlines {
		sheet.Read(most(h.What, 2, ""), 1234)
	}
	root, saved := copyPages(t), results(t.TempDir())
	for _, m := range measures {
		if err := saved.save(m.name, sheet); err != nil {
			t.Fatal(err)
		}
	}
	if err := saved.publish(root); err != nil {
		t.Fatal(err)
	}
	_, short, _ := splitAt(readPage(t, root, headlinesPage), "headlines")
	if strings.Count(short, "| 1,234 |") != len(headlines) || strings.Contains(short, "A figure") {
		t.Errorf("the manual's table is:\n%s", short)
	}
	if _, full, _ := splitAt(readPage(t, root, tablesPage), "targets"); !strings.Contains(full, "| A figure |") || strings.Contains(full, "1,234") {
		t.Errorf("the benchmark's table is:\n%s", full)
	}
	if chart := readPage(t, root, chartFile); !strings.Contains(chart, "<svg") {
		t.Errorf("the chart is %q", chart)
	}
}

func TestPublishChangesOneHeadlineWithItsMeasure(t *testing.T) {
	root, saved := copyPages(t), results(t.TempDir())
	for i, h := range sectionHeadlines[:2] {
		var sheet report.Sheet
		sheet.Read(most(h.What, 2, ""), float64(1234+i))
		if err := errors.Join(saved.save(sections[0].name, sheet), saved.publish(root)); err != nil {
			t.Fatal(err)
		}
	}
	if _, table, _ := splitAt(readPage(t, root, headlinesPage), sectionHeadlinesPlace); !strings.Contains(table, "| 1,234 |") || !strings.Contains(table, "| 1,235 |") {
		t.Errorf("the table is:\n%s", table)
	}
}

const repository = "../../.."

// copyPages returns a directory that has the repository's two pages.
func copyPages(t *testing.T) string {
	root := t.TempDir()
	for _, page := range []string{headlinesPage, tablesPage} {
		name := filepath.Join(root, page)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(readPage(t, repository, page)), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func readPage(t *testing.T, root, page string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, page))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func splitAt(page, place string) (before, inside, after string) {
	before, rest, _ := strings.Cut(page, "<!-- "+place+" -->")
	inside, after, _ = strings.Cut(rest, "<!-- end -->")
	return before, inside, after
}
