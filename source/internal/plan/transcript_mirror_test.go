package plan_test

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/manifest"
	"chunkline/source/plantest"
	"chunkline/source/roster"
)

// A sender with --mirror has no prefix, and "manifest" is the name of its manifest. GROUP applied manifest is a site's
// receipt for that. These commands are for mirrors:
//
//	holds SITE [LINE...]      the site has compared its tree with the last manifest, and wants the files at those entries
//	rival SITE                it has a later manifest, of another sender
//	forgets SITE              it has no mirror any more
//	lose-state                the sender is killed, and loses its journal and its last manifest
func (a *actor) actOnMirror(words []string) bool {
	if words[0] == "lose-state" {
		a.running = false
		a.LoseState()
		return true
	} else if !slices.Contains([]string{"holds", "rival", "forgets"}, words[0]) {
		return false
	}
	sent := a.Journal[pathOf("manifest")]
	site := a.sites.roster.Site(words[1])
	m := roster.Mirror{Manifest: roster.Manifest{ID: sent.ID, Created: sent.Created}, State: roster.Pending, Round: 1}
	if last := site.Mirror(""); last != nil {
		m.Round += last.Round
	}
	for _, word := range words[2:] {
		if n, err := strconv.ParseInt(word, 10, 64); err == nil {
			m.Lacks, m.Wanted = m.Lacks+1, append(m.Wanted, roster.Entries{First: n, End: n + 1})
		}
	}
	if words[0] == "rival" {
		m.Manifest = roster.Manifest{ID: "theirs", Created: a.Now.Add(time.Minute)}
	}
	if site.Mirrors = []roster.Mirror{m}; words[0] == "forgets" {
		site.Mirrors = nil
	}
	a.renewSites()
	return true
}

func (a *actor) makeTree() {
	if a.Tree == nil {
		a.Tree = plantest.NewTree(a.TempDir())
		a.Cleanup(a.Tree.Close)
	}
}

func pathOf(name string) string {
	if name == "manifest" {
		return chunk.ManifestPath("")
	}
	return name
}

// describe returns a transfer's path and content. Of a manifest it gives the files and their generations.
func describe(t *plantest.Transfer) string {
	r, err := manifest.NewReader(bytes.NewReader(t.Content))
	if err != nil {
		return fmt.Sprintf("%s %q", t.Entry.Path, t.Content)
	}
	var names []string
	for _, e := range r.Entries() {
		switch e.Kind {
		case manifest.File:
			names = append(names, e.Name+"="+e.ID)
		case manifest.Unknown:
			names = append(names, e.Name+"=?")
		}
	}
	return fmt.Sprintf("manifest %s [%s]", t.Entry.ID, strings.Join(names, " "))
}
