// Package mirror keeps a sender's last manifest of a tree, and compares the tree with it. So a file that has not
// changed costs one stat, and neither the journal nor the planner hears of it.
//
// mirror.go has the files in the state directory. pass.go finds what has changed, and drafts the next manifest.
// twins.go finds the listed file that a new one is a copy of, so that a rename sends no content. begun.go notes
// what has been sent since that manifest.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
	"chunkline/source/internal/scan"
	"chunkline/source/manifest"
	"chunkline/source/roster"
)

// Beside the manifest lie its stamps (stamps.go). Each has a draft while a pass writes it.
const (
	stampsSuffix = ".stamps"
	draftSuffix  = ".draft"
)

// Mirror is one tree and its last manifest. Only the methods in twins.go may be called from other goroutines.
type Mirror struct {
	Tree   scan.Tree // whose ManifestRoot is set
	Header manifest.Header
	Log    *slog.Logger

	lock    *flock.Flock
	twins   twins
	skipped map[string]bool // the names that are neither files, directories nor links, and have been logged
}

// Folder returns where a state directory keeps a mirror's manifest. kind tells those of a watcher from those of runs.
func Folder(stateDir, kind, topic, prefix string) string {
	return filepath.Join(stateDir, "mirrors", kind+"-"+topic[:min(len(topic), 100)]+"-"+chunk.MirrorID(topic+"/"+prefix))
}

func (m *Mirror) file() string { return m.Tree.File(model.ManifestName).Local() }

// Lock waits until no other run sends this mirror from the state directory.
func (m *Mirror) Lock(ctx context.Context) error {
	if err := os.MkdirAll(filepath.Dir(m.file()), 0o700); err != nil {
		return err
	}
	m.lock = flock.New(filepath.Join(m.Tree.ManifestRoot, "lock"))
	locked, err := m.lock.TryLock()
	if !locked && err == nil {
		m.Log.Warn("waiting for another run that sends this mirror", "prefix", m.Header.Prefix)
		_, err = m.lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	return err
}

// Close releases the lock, if it is held.
func (m *Mirror) Close() error {
	if m.twins.forget(); m.lock == nil {
		return nil
	}
	m.Discard()
	return m.lock.Close()
}

// last is the last manifest, as it is being read.
type last struct {
	*manifest.Reader
	file *os.File
}

// open returns nil if there is no manifest that can be read. The next one then lists every file afresh.
func (m *Mirror) open(name string) *last {
	file, err := os.Open(name)
	if err == nil {
		var r *manifest.Reader
		if r, err = manifest.NewReader(file); err == nil {
			return &last{r, file}
		}
		file.Close()
	}
	if !errors.Is(err, fs.ErrNotExist) {
		m.Log.Warn("the mirror's last manifest cannot be read, so its files are sent afresh", "file", name, "reason", err)
	}
	return nil
}

func (l *last) next() *manifest.Entry {
	if l == nil {
		return nil
	}
	return l.Next()
}

func (l *last) close() {
	if l != nil {
		l.file.Close()
	}
}

// Commit makes the latest pass's draft the last manifest, unless it lists the same. dropped is called with the path of
// each entry that it no longer lists.
func (m *Mirror) Commit(p *Pass, dropped func(path string, e *manifest.Entry)) error {
	name := m.file()
	if p.dropped > 0 {
		m.eachDropped(dropped)
	}
	if m.twins.forget(); p.differs {
		if err := os.Rename(name+draftSuffix, name); err != nil {
			return fmt.Errorf("keep the manifest: %w", err)
		}
	}
	m.forgetBegun(p.begun)
	defer m.Discard()
	return adoptStamps(name)
}

// Discard removes the latest pass's draft.
func (m *Mirror) Discard() {
	_, _ = os.Remove(m.file()+draftSuffix), os.Remove(m.file()+stampsSuffix+draftSuffix) // else the next pass writes over them
}

func (m *Mirror) eachDropped(visit func(path string, e *manifest.Entry)) {
	old, draft := m.open(m.file()), m.open(m.file()+draftSuffix)
	defer old.close()
	defer draft.close()
	var unknown string // the latest name that the draft has as such
	for was, is := old.next(), draft.next(); was != nil; was = old.next() {
		for ; is != nil && manifest.Compare(is.Name, was.Name) < 0; is = draft.next() {
			if is.Kind == manifest.Unknown {
				unknown = is.Name
			}
		}
		if (is == nil || is.Name != was.Name) && m.deletes(was, unknown) {
			visit(m.Header.Path(was.Name), was)
		}
	}
}

// deletes reports whether sites delete an entry that is no longer listed. unknown is the last name before it that could not be read.
func (m *Mirror) deletes(e *manifest.Entry, unknown string) bool {
	below := unknown != "" && len(e.Name) > len(unknown) && e.Name[:len(unknown)+1] == unknown+"/"
	return !below && e.Kind != manifest.Unknown && m.Header.Covers(e.Name, e.Kind == manifest.Directory)
}

// Manifest observes the last manifest as a file to send.
func (m *Mirror) Manifest() model.Observation {
	return model.Observation{File: scan.Latest(m.Tree.File(model.ManifestName))}
}

// Listed yields the files at some of the last manifest's entries as they are now, each with the id that it is listed with.
func (m *Mirror) Listed(runs []roster.Entries) iter.Seq2[model.File, string] {
	return func(yield func(model.File, string) bool) {
		l := m.open(m.file())
		if l == nil {
			return
		}
		defer l.close()
		for number, e := range l.Entries() {
			for len(runs) > 0 && number >= runs[0].End {
				runs = runs[1:]
			}
			if len(runs) == 0 || e.Kind == manifest.File && number >= runs[0].First && !yield(scan.Latest(m.Tree.File(e.Name)), e.ID) {
				return
			}
		}
	}
}
