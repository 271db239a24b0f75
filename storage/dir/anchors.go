package dir

import (
	"io/fs"
	"sync"
	"time"
)

const maxAnchors = 4096

// anchors remembers folders whose names are durable, with those of all above them.
type anchors struct {
	mu     sync.Mutex
	byName map[string]anchor
}

type anchor struct {
	inode uint64
	// changed, if set, is a time of the folder's last change as of which the names in it are durable too.
	changed time.Time
}

func (a *anchors) get(name string, info fs.FileInfo) (anchor, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	known, ok := a.byName[name]
	return known, ok && known.inode == inode(info)
}

func (a *anchors) has(name string, info fs.FileInfo) bool {
	_, ok := a.get(name, info)
	return ok
}

func (a *anchors) syncedAsOf(name string, info fs.FileInfo, changed time.Time) bool {
	known, ok := a.get(name, info)
	return ok && known.changed.Equal(changed)
}

func (a *anchors) add(name string, info fs.FileInfo) {
	if !a.has(name, info) {
		a.put(name, anchor{inode: inode(info)})
	}
}

func (a *anchors) put(name string, known anchor) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byName == nil || len(a.byName) == maxAnchors {
		a.byName = map[string]anchor{}
	}
	a.byName[name] = known
}

// forget is for a folder that is about to be created, and may get the inode of the last one of its name.
func (a *anchors) forget(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.byName, name)
}
