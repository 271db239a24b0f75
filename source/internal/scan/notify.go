package scan

import (
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"strings"
	"sync"

	"chunkline/source/internal/model"
)

// Notifier collects file system notifications on a goroutine of its own, so that the system's queue does not
// overflow while the watcher is busy. They save waiting for the next scan, and on Linux they show when a file is
// closed. A watcher can do without both, so after a failure the notifier turns itself off. The zero value is off.
type Notifier struct {
	log  *slog.Logger
	tree Tree
	// NewDirectory is signalled when a directory appears. Files that are closed in it before it is watched go unseen.
	NewDirectory chan struct{}
	system       *notifications // nil once turned off; only the goroutine that walks the tree changes it

	mu       sync.Mutex
	changed  map[string]struct{} // names in the tree
	lost     bool
	closings closings
}

// change is one notification.
type change struct {
	name   string // in the tree
	op     operation
	isDir  bool
	cookie uint32 // is the same on both halves of a rename
}

type operation int

const (
	opOther operation = iota
	opCreate
	opWrite
	opClose // by a writer
	opRemove
	opMoveFrom
	opMoveTo
	opOverflow
)

// NewNotifier returns a notifier, which watches each directory of a tree from when that is first listed.
func NewNotifier(log *slog.Logger, files Tree) *Notifier {
	n := &Notifier{log: log, tree: files, NewDirectory: make(chan struct{}, 1), changed: map[string]struct{}{}}
	var err error
	if n.system, err = openNotifications(files.Root, n.handle); err != nil {
		n.disable(err)
	}
	return n
}

// Add watches a directory of the tree.
func (n *Notifier) Add(dir string) {
	if n.system == nil {
		return
	}
	if err := n.system.add(dir); err != nil && !model.IsNotExist(err) && !errors.Is(err, fs.ErrPermission) {
		// Out of watches or, on macOS, of the descriptors that sending needs too.
		n.disable(err)
	}
}

func (n *Notifier) handle(c change) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.op == opOverflow {
		n.lost, n.closings = true, closings{}
		return
	}
	n.changed[c.name] = struct{}{}
	n.closings.note(c, n.tree)
	if c.isDir && (c.op == opCreate || c.op == opMoveTo) {
		select {
		case n.NewDirectory <- struct{}{}:
		default:
		}
	}
}

// Take adds the names that have changed since its last call to names, and reports whether some may be missing.
func (n *Notifier) Take(names map[string]struct{}) (lost bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.Copy(names, n.changed)
	clear(n.changed)
	lost, n.lost = n.lost, false
	return lost
}

// writers returns what notifications say of the writers of this version of a file.
func (n *Notifier) writers(f model.File) model.Writers {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.closings.writers(f)
}

func (n *Notifier) disable(err error) {
	n.log.Warn("no notifications of changes; new files are found by scanning only", "reason", err)
	n.Close()
}

// Close turns the notifier off.
func (n *Notifier) Close() {
	if n.system != nil {
		n.system.close()
	}
	n.system, n.closings = nil, closings{}
}

// within reports whether name is dir or lies below it.
func within(name, dir string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir) && name[len(dir)] == '/'
}
