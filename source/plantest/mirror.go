package plantest

import (
	"bytes"
	"crypto/sha256"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/internal/mirror"
	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/scan"
	"chunkline/source/manifest"
)

// Under Options.Mirror the real passes run over the files in memory. Scan begins one, and Tick carries out those that
// the planner asks for. The last manifest is also among the files, as ManifestName.

// ManifestName is the name of the last manifest in Sender.Files.
const ManifestName = model.ManifestName

// Tree is what a mirror has beside its files.
type Tree struct {
	// StateDir is a real directory, which keeps the last manifest.
	StateDir  string
	MaxDelete manifest.Limit
	// Links has each link's target. A directory is there if something is in it, or if Directories has it.
	Links       map[string]string
	Directories map[string]bool
	// Slow has a pass end only at the Tick after it has seen the files, as one over a large tree does.
	Slow bool

	mirror *mirror.Mirror
	pass   *mirror.Pass // nil unless one is under way
	walked bool
}

// NewTree returns a tree without links or empty directories.
func NewTree(stateDir string) *Tree {
	return &Tree{StateDir: stateDir, Links: map[string]string{}, Directories: map[string]bool{}}
}

func (t *Tree) open(prefix string) {
	t.Close()
	must(os.MkdirAll(filepath.Dir(t.manifest()), 0o700))
	t.pass, t.mirror = nil, &mirror.Mirror{
		Tree: scan.Tree{Root: ".", Prefix: prefix, ManifestRoot: t.StateDir}, Header: manifest.Header{Prefix: prefix, MaxDelete: t.MaxDelete},
	}
}

// Close closes the last manifest's file.
func (t *Tree) Close() {
	if t.mirror != nil {
		must(t.mirror.Close())
	}
}

func (t *Tree) manifest() string { return filepath.Join(t.StateDir, ManifestName) }

// must ends a test whose state directory has failed.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// LoseState deletes the journal and the last manifest. The sender must be started again.
func (s *Sender) LoseState() {
	clear(s.Journal)
	s.Remove(ManifestName)
	s.sites = model.Sites{}
	must(os.RemoveAll(filepath.Dir(s.Tree.manifest())))
}

func (s *Sender) file(name string) model.File {
	if name == ManifestName {
		return model.File{Root: ".", Name: name, Path: chunk.ManifestPath(s.opts.Prefix)}
	}
	return model.File{Root: ".", Name: name, Path: path.Join(s.opts.Prefix, name)}
}

// fileAt is the inverse of file, and returns the zero File for a path that is not the sender's.
func (s *Sender) fileAt(sent string) model.File {
	switch name, below := strings.CutPrefix(sent, s.opts.Prefix+"/"); {
	case sent == chunk.ManifestPath(s.opts.Prefix):
		return s.file(ManifestName)
	case s.opts.Prefix == "":
		return s.file(sent)
	case below:
		return s.file(name)
	}
	return model.File{}
}

// Nodes returns all that the tree has, in the order of a manifest.
func (s *Sender) Nodes() []scan.Node {
	nodes := map[string]scan.Node{}
	addDirectory := func(name string) {
		for ; nodes[name].Name == ""; name = path.Dir(name) {
			n := scan.Node{File: s.file(name), Type: fs.ModeDir}
			n.Version.PermBits = 0o755
			nodes[name] = n
		}
	}
	addDirectory(manifest.Root)
	for name := range s.Tree.Directories {
		addDirectory(name)
	}
	for name, target := range s.Tree.Links {
		addDirectory(path.Dir(name))
		nodes[name] = scan.Node{File: s.file(name), Type: fs.ModeSymlink, Target: target}
	}
	for name := range s.Files {
		if o := s.observe(name, false); name != ManifestName {
			addDirectory(path.Dir(name))
			nodes[name] = scan.Node{File: o.File, Err: o.Err}
		}
	}
	return slices.SortedFunc(maps.Values(nodes), func(a, b scan.Node) int { return manifest.Compare(a.Name, b.Name) })
}

func (s *Sender) beginPass(asked *plan.Stocktake) {
	if asked == nil {
		return
	}
	s.Tree.walked, s.Tree.pass = false, &mirror.Pass{
		Mirror: s.Tree.mirror, Stocktake: *asked, Now: s.Now,
		Nodes: func(func(string) error) iter.Seq[scan.Node] { return slices.Values(s.Nodes()) },
		Entries: func(paths []string) (entries []Entry, _ error) {
			for _, sent := range paths {
				entries = append(entries, s.Journal[sent])
			}
			return entries, nil
		},
	}
}

// continuePass does what the engine does with the pass that is under way, if there is one.
func (s *Sender) continuePass() (waiting int) {
	t := s.Tree
	if t == nil || t.pass == nil {
		return 0
	}
	pass := t.pass
	if !t.walked {
		for o := range pass.Run() {
			if o != nil {
				s.Planner.Observe(s.Now, *o)
			}
		}
		if s.Settle(); t.Slow {
			t.walked = true
			return 0
		}
	}
	t.pass = nil
	adopt, waiting := s.Planner.Stocked(s.Now, pass.Stock)
	if pass.Stock.Drafted && adopt {
		must(t.mirror.Commit(pass, func(string, *manifest.Entry) {}))
	} else if pass.Stock.Drafted {
		t.mirror.Discard()
	}
	if adopt {
		text, err := os.ReadFile(t.manifest())
		if must(err); s.Files[ManifestName] == nil || !bytes.Equal(s.Files[ManifestName].Content, text) {
			s.Write(ManifestName, text)
		}
		s.Planner.Manifest(s.Now, s.observe(ManifestName, false))
	}
	s.Settle()
	return waiting
}

func (s *Sender) want(w plan.Want) {
	for f, id := range s.Tree.mirror.Listed(w.Entries) {
		s.Planner.Wanted(s.Now, w.Site, id, s.observe(f.Name, false).File, s.Journal[f.Path])
	}
}

// joinMirror does what package transfer does with a mirror's new generation.
func (s *Sender) joinMirror(t *Transfer) {
	e := &t.Entry
	if e.Lineage = chunk.MirrorID(s.opts.Prefix); !e.Created.After(t.file.Follows) {
		e.Created = t.file.Follows.Add(time.Nanosecond)
	}
	for _, at := range s.Tree.mirror.Twins(int64(len(t.Content)), sha256.Sum256(t.Content)) {
		if twin := s.Journal[at]; twin.State == model.Sent && !twin.Superseded && twin.Created.Before(e.Created) && bytes.Equal(twin.SHA256, sum(t.Content)) {
			e.Base = &model.Base{Path: at, ID: twin.ID, Created: twin.Created, Same: true}
			return
		}
	}
}
