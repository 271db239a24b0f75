//go:build !linux && !windows

package scan

import (
	"path/filepath"
	"sync"

	"github.com/fsnotify/fsnotify"
)

// notifications says that names have changed, but not when a file is closed.
type notifications struct {
	root    string
	system  *fsnotify.Watcher
	reading sync.WaitGroup

	mu   sync.Mutex
	dirs map[string]struct{} // names in the tree
	gone []string            // directories whose watches have yet to be removed
}

// openNotifications calls handle with each change until close.
func openNotifications(root string, handle func(change)) (*notifications, error) {
	system, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	s := &notifications{root: root, system: system, dirs: map[string]struct{}{}}
	s.reading.Go(func() {
		for range system.Errors {
			handle(change{op: opOverflow})
		}
	})
	s.reading.Go(func() {
		for event := range system.Events {
			if c, ok := s.translate(event); ok {
				handle(c)
			}
		}
	})
	return s, nil
}

// add also removes the watches of directories that have moved. The goroutine that reads the events cannot, since
// fsnotify may wait for it during that call.
func (s *notifications) add(dir string) error {
	s.mu.Lock()
	gone := s.gone
	s.gone, s.dirs[dir] = nil, struct{}{}
	s.mu.Unlock()
	for _, name := range gone {
		_ = s.system.Remove(filepath.Join(s.root, name)) // the system has removed those of deleted directories
	}
	return s.system.Add(filepath.Join(s.root, dir))
}

func (s *notifications) translate(event fsnotify.Event) (change, bool) {
	name, err := filepath.Rel(s.root, event.Name)
	if err != nil || !filepath.IsLocal(name) {
		return change{}, false
	}
	name = filepath.ToSlash(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	_, isDir := s.dirs[name]
	if isDir && event.Has(fsnotify.Rename|fsnotify.Remove) {
		for dir := range s.dirs {
			if within(dir, name) {
				delete(s.dirs, dir)
				s.gone = append(s.gone, dir)
			}
		}
	}
	// A change within a directory has a notification of its own.
	return change{name: name}, !isDir || event.Op != fsnotify.Write
}

func (s *notifications) close() {
	s.system.Close()
	s.reading.Wait()
}
