package watcher

import (
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/fsnotify/fsnotify"
)

// notifier delivers file system notifications. They only save waiting for the next scan, so after a failure the
// notifier turns itself off.
type notifier struct {
	log    *slog.Logger
	system *fsnotify.Watcher // nil once turned off, as are the channels
	events <-chan fsnotify.Event
	errors <-chan error
	dirs   map[string]struct{}
}

func newNotifier(log *slog.Logger) *notifier {
	n := &notifier{log: log, dirs: map[string]struct{}{}}
	system, err := fsnotify.NewWatcher()
	if err != nil {
		n.disable(err)
		return n
	}
	n.system, n.events, n.errors = system, system.Events, system.Errors
	return n
}

func (n *notifier) add(dir string) {
	if n.system == nil {
		return
	}
	switch err := n.system.Add(dir); {
	case err == nil:
		n.dirs[dir] = struct{}{}
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission):
		// Out of watches or, on macOS, of the descriptors that sending needs too.
		n.disable(err)
	}
}

// drop stops watching at and below name. The watches on a moved directory's
// children would go on reporting under their old names.
func (n *notifier) drop(name string) {
	if _, ok := n.dirs[name]; !ok {
		return
	}
	for dir := range n.dirs {
		if dir == name || strings.HasPrefix(dir, name+string(filepath.Separator)) {
			delete(n.dirs, dir)
			_ = n.system.Remove(dir) // the system has removed those of deleted directories
		}
	}
}

func (n *notifier) disable(err error) {
	n.log.Warn("no notifications of changes; new files are found by scanning only", "reason", err)
	n.close()
}

func (n *notifier) close() {
	if n.system != nil {
		_ = n.system.Close()
	}
	*n = notifier{log: n.log}
}
