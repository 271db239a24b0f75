// Package manual checks the length of the manual, and every reference to one of its pages. It is all tests.
package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var repository = os.DirFS("../../..")

// maxWords keeps the manual short enough to be read from start to end.
const maxWords = 15_000

func TestManualIsShortEnoughToFinish(t *testing.T) {
	total, lengths := 0, ""
	for name, text := range texts(t, repository) {
		folder := path.Dir(name) + "/"
		forLookUp := strings.HasPrefix(folder, "docs/reference/") || strings.HasPrefix(folder, "docs/internals/")
		if name == "README.md" || strings.HasPrefix(folder, "docs/") && path.Ext(name) == ".md" && !forLookUp {
			words := len(strings.Fields(text)) // as wc -w counts them
			total, lengths = total+words, lengths+fmt.Sprintf("%6d %s\n", words, name)
		}
	}
	if total == 0 || total > maxWords {
		t.Errorf("the manual has %d words, and may have %d; move details into docs/reference:\n%s", total, maxWords, lengths)
	}
}

func TestEveryLinkResolves(t *testing.T) {
	for _, link := range brokenLinks(t, repository) {
		t.Error(link)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	const docs = "docs/" // kept apart from the names, or TestEveryLinkResolves would look for these pages
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	got := brokenLinks(t, fstest.MapFS{
		docs + "a.md": file("# What `watch` does, and why\n```sh\n# Comment\n[code](nowhere)\n```\n[own](#what-watch-does-and-why) [gone](#comment)"),
		"README.md":   file("[folder](docs) [site](https://example.com/" + docs + "x.md) [a\nline break](b.md)"),
		"alerts.yml":  file("url: " + docs + "a.md#what-watch-does-and-why\nurl: " + docs + "a.md#other"),
		"main.go":     file(`"../` + docs + `c.md" // See ` + docs + "a.md."),
	})
	want := []string{
		"README.md: there is no b.md", "alerts.yml: " + docs + "a.md has no heading #other",
		docs + "a.md: " + docs + "a.md has no heading #comment", "main.go: there is no " + docs + "c.md",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

var (
	codeBlock    = regexp.MustCompile("(?ms)^```.*?^```")
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation  = regexp.MustCompile(`[^\pL\pN_ -]`)
	relativeLink = regexp.MustCompile(`\]\(([^):\s]+)\)`)
	// docsPath matches a path from the repository's root, or one that climbs there, but not the end of a URL.
	docsPath = regexp.MustCompile(`(?:^|[^\w/]|\.\./)(docs/[\w/-]+\.\w+(?:#[\w-]+)?)`)
)

// brokenLinks checks the relative links in Markdown, and the paths below docs that any text names.
func brokenLinks(t *testing.T, tree fs.FS) (broken []string) {
	all := texts(t, tree)
	for name, text := range all {
		var targets []string
		for _, match := range docsPath.FindAllStringSubmatch(text, -1) {
			targets = append(targets, match[1])
		}
		if path.Ext(name) == ".md" {
			for _, match := range relativeLink.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
				if strings.HasPrefix(match[1], "#") {
					targets = append(targets, name+match[1])
				} else {
					targets = append(targets, path.Join(path.Dir(name), match[1]))
				}
			}
		}
		for _, target := range targets {
			file, anchor, _ := strings.Cut(target, "#")
			if _, err := fs.Stat(tree, file); err != nil {
				broken = append(broken, fmt.Sprintf("%s: there is no %s", name, file))
			} else if anchor != "" && !slices.Contains(anchors(all[file]), anchor) {
				broken = append(broken, fmt.Sprintf("%s: %s has no heading #%s", name, file, anchor))
			}
		}
	}
	slices.Sort(broken)
	return slices.Compact(broken)
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

// texts returns the files that may refer to a page, by their paths.
func texts(t *testing.T, tree fs.FS) map[string]string {
	t.Helper()
	notSources := []string{".git", ".cache", "bin", "dist", "inbox", "chunkline-data"}
	kinds := []string{".md", ".go", ".proto", ".yml", ".yaml", ".js", ".html", ".tpl", ".txt", ".service", ".py", ".java", ".sh"}
	all := map[string]string{}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(notSources, name):
			return fs.SkipDir
		case entry.IsDir() || !slices.Contains(kinds, path.Ext(name)):
			return nil
		}
		text, err := fs.ReadFile(tree, name)
		all[name] = string(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}
