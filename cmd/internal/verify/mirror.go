package verify

import (
	"context"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"chunkline/coordinator/api"
	"chunkline/source/chunk"
	"chunkline/source/filter"
	"chunkline/source/manifest"
	"chunkline/storage"
)

// A mirror is checked against its manifest, since the ledger forgets paths and the manifest does not.

// mirrorCheck is the check of one mirror's paths that a selection takes.
type mirrorCheck struct {
	api.Mirror
	dest  storage.Published
	tree  storage.Tree
	takes func(path string) bool
	// listed has each such path, and for a directory or a link, its entry until that has been found.
	listed map[string]*manifest.Entry
}

func below(path, folder string) bool { return folder == "" || strings.HasPrefix(path+"/", folder+"/") }

// mirrors returns the checks of the mirrors that may have paths which begin with prefix.
func (v Verifier) mirrors(prefix string, takes func(string) bool) (checks []*mirrorCheck) {
	for _, m := range v.Mirrors {
		if strings.HasPrefix(m.Prefix+"/", prefix) || below(prefix, m.Prefix) {
			checks = append(checks, &mirrorCheck{m, v.Dest, v.Tree, takes, map[string]*manifest.Entry{}})
		}
	}
	return checks
}

// eachFile reads the manifest, and visits the files that the site is to have.
func (c *mirrorCheck) eachFile(ctx context.Context, visit func(api.Generation)) error {
	_, body, err := c.dest.Open(ctx, chunk.ManifestPath(c.Prefix))
	if err != nil {
		return fmt.Errorf("the manifest of the mirror %q: %w", c.Name(), err)
	}
	defer body.Close()
	r, err := manifest.NewReader(body)
	if err != nil {
		return fmt.Errorf("the mirror %q: %w", c.Name(), err)
	}
	site, links := filter.Filter{Include: c.Include, Exclude: c.Exclude}, manifest.Links{}
	for _, e := range r.Entries() {
		path := r.Path(e.Name)
		if e.Kind == manifest.Link {
			links[e.Name] = e.Target
		}
		if !c.takes(path) || path == "" {
			continue
		}
		switch c.listed[path] = nil; {
		case e.Kind == manifest.File && site.Admits(path):
			visit(api.Generation{
				Path: path, ID: e.ID, Created: time.Unix(0, e.Created), Size: new(e.Size), CRC64: chunk.FormatCRC(e.CRC), SHA256: hex.EncodeToString(e.SHA256[:]),
			})
		case c.HasLinks && (e.Kind == manifest.Link && site.Admits(path) || e.Kind == manifest.Directory && site.AdmitsAllIn(path)):
			c.listed[path] = new(*e)
		}
	}
	for name := range links {
		if _, taken := c.listed[r.Path(name)]; taken && !c.OutsideLinks && links.LeadsOutside(name) {
			c.listed[r.Path(name)] = nil
		}
	}
	if err := r.Err(); err != nil {
		return fmt.Errorf("the mirror %q: %w", c.Name(), err)
	}
	return nil
}

// walk reports the links and directories that are not as they are listed, and the files that are not listed.
func (c *mirrorCheck) walk(ctx context.Context, others []*mirrorCheck, report func(Result) error) error {
	if err := c.tree.Walk(ctx, c.Prefix, func(e storage.Entry) error {
		want, listed := c.listed[e.Path]
		switch {
		case want != nil:
			if c.listed[e.Path] = nil; e.Target != want.Target || e.Mode.IsDir() != (want.Kind == manifest.Directory) {
				return report(Result{Path: e.Path, Outcome: Damaged, Reason: "it is not " + describeShape(want)})
			}
		case listed, e.Mode.Type() == fs.ModeDir, !c.takes(e.Path):
		case !slices.ContainsFunc(others, func(m *mirrorCheck) bool {
			return len(m.Prefix) > len(c.Prefix) && below(e.Path, m.Prefix) || m.lists(e.Path)
		}):
			return report(Result{Path: e.Path, Outcome: Unlisted, Reason: "it is not in the manifest of the mirror " + c.Name()})
		}
		return nil
	}); err != nil {
		return err
	}
	for _, path := range slices.Sorted(maps.Keys(c.listed)) {
		if want := c.listed[path]; want != nil {
			if err := report(Result{Path: path, Outcome: Missing, Reason: "it is " + describeShape(want)}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *mirrorCheck) lists(path string) bool {
	_, listed := c.listed[path]
	return listed
}

func describeShape(e *manifest.Entry) string {
	if e.Kind == manifest.Directory {
		return "a directory"
	}
	return fmt.Sprintf("a link to %q", e.Target)
}
