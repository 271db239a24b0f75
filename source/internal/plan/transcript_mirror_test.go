package plan_test

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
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

// A transcript cannot have a resend fall due at the very moment at which a pass begins.
func TestARunResendsNoFileDuringAPass(t *testing.T) {
	a := &actor{T: t}
	a.reset()
	perform := func(lines ...string) {
		for _, line := range lines {
			a.act(strings.Fields(line))
		}
	}
	perform("site a", "site b behind", "write x one", "write y two", "send --mirror", "sent x", "sent y", "sent manifest")
	perform("holds a 1", "sent x", "holds b 2", "link y")
	first := a.Journal["x"].ID
	a.actOnSites([]string{"site", "b"})
	a.answer("a", "superseded", "x")
	for perform("pass 0s"); len(a.Sending) > 0 && !chunk.IsManifest(a.Sending[0].Entry.Path); {
		perform("sent " + a.Sending[0].Entry.Path)
	}
	if len(a.Sending) != 1 || a.Journal["x"].ID == first || !strings.Contains(describe(a.Sending[0]), "x="+a.Journal["x"].ID) {
		t.Errorf("no manifest lists a new generation:\n%s", &a.out)
	}
}
