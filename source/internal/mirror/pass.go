package mirror

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"iter"
	"path/filepath"
	"slices"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/scan"
	"chunkline/source/manifest"
)

// Pass is one walk over the tree, side by side with the last manifest.
type Pass struct {
	*Mirror
	plan.Stocktake
	Now time.Time
	// Nodes walks the tree as scan.Tree.Nodes does, and Entries reads the journal.
	Nodes   func(admit func(name string) error) iter.Seq[scan.Node]
	Entries func(paths []string) ([]model.Entry, error)
	// Dropped, if set, is told of each entry of the last manifest that sites would delete.
	Dropped func(*manifest.Entry)
	// Shaped, if set, is told of each link and directory that is new or has changed.
	Shaped func(*manifest.Entry)

	// Stock is complete once Run has ended. Had and Has count the files and links of the last manifest and of the tree.
	Stock    model.Stock
	Had, Has int64

	follows time.Time // when the last manifest that was begun was created
	old     *last
	was     *manifest.Entry // the next of old's entries
	stamps  *stampReader
	begun   begun
	waiting []item // in order, from the first that needs the journal
	draft   *draft // nil unless a manifest is written

	differs         bool // from the last manifest, in more than the times of directories
	dropped, failed int64
	unknown         string // the latest name that could not be read
}

// item is a name on its way into the manifest.
type item struct {
	node  scan.Node
	line  manifest.Entry // as the last manifest has it; its Kind is 0 if that has none
	stamp stamp
	// unchanged means that the line and the stamp are the file's.
	unchanged bool
}

var sumSeed = maphash.MakeSeed()

// Run yields the files that the journal has no generation of which could be listed, and the names that cannot be
// read. Now and then it yields nil, so that its caller can do other work.
func (p *Pass) Run() iter.Seq[*model.Observation] {
	return func(yield func(*model.Observation) bool) {
		p.old, p.stamps = p.open(p.file()), openStamps(p.file())
		defer p.old.close()
		defer p.stamps.close()
		if err := p.run(yield); !errors.Is(err, errStopped) {
			p.Stock.Err = err
		}
		if p.draft != nil && !p.Stock.Drafted {
			p.draft.abandon()
		}
	}
}

var errStopped = errors.New("the caller has stopped the pass")

func (p *Pass) run(yield func(*model.Observation) bool) (err error) {
	if err := p.begin(); err != nil {
		return err
	}
	seen := 0
	for node := range p.Nodes(p.admit) {
		if node.Name == manifest.Root && node.Err != nil {
			return node.Err
		}
		if err := p.take(node, yield); err != nil {
			return err
		}
		if seen++; seen%model.MaxBatchFiles == 0 && !yield(nil) {
			return errStopped
		}
	}
	p.advance("")
	if err := p.flush(yield); err != nil {
		return err
	}
	p.differs = p.differs || p.old != nil && (p.old.Err() != nil || p.old.Failed != p.failed)
	if p.Stock.Stale = p.Stock.Stale || p.differs; p.draft != nil {
		err = p.draft.finish(p.failed, p.differs)
		p.Stock.Drafted = err == nil
	}
	return err
}

func (p *Pass) begin() error {
	entries, err := p.Entries([]string{chunk.ManifestPath(p.Header.Prefix)})
	if err != nil {
		return err
	}
	if !entries[0].Misdated(p.Now) {
		p.follows = entries[0].Created
	}
	h := p.Header
	if p.differs = p.old == nil; p.old != nil {
		// Leaving --max-delete out again calls for no manifest, which a site that has yet to apply the last would refuse.
		p.differs = h.MaxDelete.Given && p.old.MaxDelete != h.MaxDelete || !slices.Equal(p.old.Filter.Include, h.Filter.Include) || !slices.Equal(p.old.Filter.Exclude, h.Filter.Exclude)
		h.Follows = p.old.Follows
	}
	if p.begun, err = p.readBegun(); err != nil {
		return err
	}
	p.differs = p.differs || len(p.begun) > 0
	if at := manifest.Nanos(p.follows); !p.follows.IsZero() && !slices.Contains(h.Follows, at) {
		h.Follows = append(slices.Clone(h.Follows[max(0, len(h.Follows)+1-manifest.MaxFollows):]), at)
	}
	if p.was = p.old.next(); p.Draft {
		p.draft, err = newDraft(p.file(), h)
	}
	return err
}

func (p *Pass) admit(name string) error {
	if err := p.Header.CheckName(name); err != nil {
		return fmt.Errorf("its path %w", err)
	}
	return nil
}

// advance passes the last manifest's entries up to a name, or with "" all that are left, and returns the one of that name.
func (p *Pass) advance(name string) (found item, stamped bool) {
	for ; p.was != nil && found.line.Kind == 0; p.was = p.old.next() {
		order := -1
		if name != "" {
			order = manifest.Compare(p.was.Name, name)
		}
		if order > 0 {
			break
		}
		var s stamp
		var known bool
		if p.was.Kind == manifest.File {
			s, known = p.stamps.next()
		}
		if p.was.Kind == manifest.File || p.was.Kind == manifest.Link {
			p.Had++
		}
		if order == 0 {
			found, stamped = item{line: *p.was, stamp: s}, known
		} else if p.differs = true; p.deletes(p.was, p.unknown) {
			if p.dropped++; p.Dropped != nil {
				p.Dropped(p.was)
			}
		}
	}
	return found, stamped
}

// take queues a name behind those that wait for the journal.
func (p *Pass) take(node scan.Node, yield func(*model.Observation) bool) error {
	if node.Target = filepath.ToSlash(node.Target); node.Err == nil && node.Type == fs.ModeSymlink {
		node.Err = manifest.CheckTarget(node.Target)
	}
	if node.Err == nil && node.Type&^(fs.ModeDir|fs.ModeSymlink) != 0 {
		p.skip(node)
		return nil
	}
	p.addToSum(node)
	it, stamped := p.advance(node.Name)
	if it.node = node; node.Err != nil {
		p.unknown = node.Name
	} else if !node.Type.IsDir() {
		p.Has++
	}
	isFile, now := node.Err == nil && node.Type == 0, entryOf(node)
	it.unchanged = isFile && it.line.Kind == manifest.File && stamped && it.stamp == stampOf(node.Version) && !p.Renewed[node.Name] && !p.begun.has(node.Name) &&
		it.line.Size == now.Size && it.line.ModTime == now.ModTime && it.line.Mode == now.Mode && !p.misdated(it.line.Created)
	if len(p.waiting) == 0 && (it.unchanged || !isFile) {
		return p.list(&it, nil, yield)
	}
	if p.waiting = append(p.waiting, it); len(p.waiting) < model.MaxBatchFiles {
		return nil
	}
	return p.flush(yield)
}

func (p *Pass) misdated(created int64) bool {
	return created > p.Now.UnixNano() && (&model.Entry{Created: time.Unix(0, created)}).Misdated(p.Now)
}

// maxSkipped bounds the names that a mirror remembers having logged.
const maxSkipped = 1000

func (p *Pass) skip(node scan.Node) {
	if p.skipped == nil {
		p.skipped = map[string]bool{}
	}
	if !p.skipped[node.Name] && len(p.skipped) < maxSkipped {
		p.skipped[node.Name] = true
		p.Log.Warn("leaving out a name that is no file, directory or link", "file", node.Local())
	}
}

func (p *Pass) addToSum(node scan.Node) {
	type seen struct {
		sum          uint64
		name, target string
		version      model.Version
		failed       bool
	}
	s := seen{p.Stock.Sum, node.Name, node.Target, node.Version, node.Err != nil}
	if node.Type.IsDir() { // whose times and size move with the names that the filter leaves out
		s.version = model.Version{PermBits: s.version.PermBits}
	}
	p.Stock.Sum = maphash.Comparable(sumSeed, s)
}

// flush reads the journal for the files that wait, and lists all that waits.
func (p *Pass) flush(yield func(*model.Observation) bool) error {
	needsEntry := func(it *item) bool { return it.node.Err == nil && it.node.Type == 0 && !it.unchanged }
	var paths []string
	for i := range p.waiting {
		if needsEntry(&p.waiting[i]) {
			paths = append(paths, p.waiting[i].node.Path)
		}
	}
	if len(paths) == 0 {
		return nil
	}
	entries, err := p.Entries(paths)
	for i := 0; err == nil && i < len(p.waiting); i++ {
		var e *model.Entry
		if needsEntry(&p.waiting[i]) {
			e, entries = &entries[0], entries[1:]
		}
		err = p.list(&p.waiting[i], e, yield)
	}
	p.waiting = p.waiting[:0]
	return err
}

// list decides a name's line. e is the journal's entry, for a file that is not unchanged.
func (p *Pass) list(it *item, e *model.Entry, yield func(*model.Observation) bool) error {
	node, line := it.node, entryOf(it.node)
	switch {
	case it.unchanged:
		line = it.line
	case node.Err != nil:
		if !yield(&model.Observation{File: node.File, Err: node.Err}) {
			return errStopped
		}
	case node.Type == 0:
		p.Stock.Stale = true
		// A generation that a manifest has left out may have been deleted, so it is never listed again.
		listable := e.State == model.Sent && e.Lineage == chunk.MirrorID(p.Header.Prefix) && len(e.SHA256) == len(line.SHA256) &&
			(e.ID == it.line.ID || e.Created.After(p.follows)) && !e.Misdated(p.Now)
		current := listable && e.FileVersion == node.Version
		if node.Follows = p.follows; !current && !yield(&model.Observation{File: node.File, Unlisted: !listable}) {
			return errStopped
		}
		switch {
		case current, listable && p.AsSent && !p.Failed[node.Name]:
			line, it.stamp = sentEntry(node.Name, e), stampOf(e.FileVersion)
		case !p.AsSent || p.Failed[node.Name]:
			line = manifest.Entry{Kind: manifest.Unknown, Name: node.Name}
		case it.line.Kind == manifest.File: // without its stamp, so that the next pass observes it again
			line, it.stamp = it.line, stamp{}
		default: // no version of it has been sent
			p.differs = p.differs || it.line.Kind != 0
			return nil
		}
	}
	return p.add(it, &line)
}

func (p *Pass) add(it *item, line *manifest.Entry) error {
	if line.Kind == manifest.Unknown {
		if p.failed++; p.admit(line.Name) != nil {
			return nil //nolint:nilerr // no site can have it either, and it has been reported
		}
	}
	if line.Kind == manifest.Directory && it.line.Kind == manifest.Directory { // that alone calls for no manifest
		it.line.ModTime = line.ModTime
	}
	p.differs = p.differs || *line != it.line
	if p.Shaped != nil && *line != it.line && (line.Kind == manifest.Link || line.Kind == manifest.Directory && line.Name != manifest.Root) {
		p.Shaped(line)
	}
	if created := time.Unix(0, line.Created); line.Kind == manifest.File && created.After(p.Stock.Newest) {
		p.Stock.Newest = created
	}
	if p.draft == nil {
		return nil
	}
	return p.draft.add(line, it.stamp)
}

// entryOf returns as much of a name's line as a stat tells.
func entryOf(node scan.Node) manifest.Entry {
	e := manifest.Entry{Name: node.Name, Mode: manifest.NoMode, ModTime: manifest.Nanos(node.Version.ModTime())}
	if scan.HasModes {
		e.Mode = node.Version.PermBits
	}
	switch {
	case node.Err != nil:
		return manifest.Entry{Kind: manifest.Unknown, Name: node.Name}
	case node.Type.IsDir():
		e.Kind = manifest.Directory
	case node.Type == fs.ModeSymlink:
		e.Kind, e.Mode, e.Target = manifest.Link, 0, node.Target
	default:
		e.Kind, e.Size = manifest.File, node.Version.Size
	}
	return e
}

func sentEntry(name string, sent *model.Entry) manifest.Entry {
	e := entryOf(scan.Node{File: model.File{Name: name, Version: sent.FileVersion}})
	e.CRC, e.Created, e.ID = sent.CRC, manifest.Nanos(sent.Created), sent.ID
	copy(e.SHA256[:], sent.SHA256)
	return e
}

// Follows returns when the last manifest that was begun was created, which each new generation must follow.
func (p *Pass) Follows() time.Time { return p.follows }

// HasManifest reports whether the pass has found a last manifest.
func (p *Pass) HasManifest() bool { return p.old != nil }
