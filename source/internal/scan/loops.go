package scan

import (
	"fmt"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"chunkline/source/delivered"
)

// LoopGuard keeps a sender that runs again and again from sending what its own topic has delivered. A destination
// below the sender's directory is left out, and a directory within a destination is refused.
type LoopGuard struct {
	Topic func() delivered.Topic // whose Cluster is empty while its identity is not known
	Log   *slog.Logger

	logged sync.Map // of directories that were left out
}

// leavesOut reports whether a directory is a destination of the topic. A nil guard leaves out nothing.
func (g *LoopGuard) leavesOut(dir string) bool {
	if g == nil {
		return false
	}
	if topic := g.Topic(); topic.Cluster == "" || !topic.To(dir) {
		return false
	}
	if _, logged := g.logged.LoadOrStore(dir, true); !logged {
		g.Log.Info("leaving out a directory that this topic is delivered to", "dir", dir, "topic", g.Topic().Name)
	}
	return true
}

// Check refuses any of the names that is a destination of the topic, or a directory within one.
func (g *LoopGuard) Check(names ...string) error {
	if g == nil {
		return nil
	}
	topic := g.Topic()
	for _, name := range names {
		if info, err := os.Stat(name); topic.Cluster == "" || err != nil || !info.IsDir() {
			continue
		}
		for dir := range ancestors(name) {
			if topic.To(dir) {
				return fmt.Errorf("%s would send its files back to topic %q, which is delivered to %s; use another --topic, "+
					"or if nothing receives there any more, remove %s", name, topic.Name, dir, filepath.Join(dir, topic.Mark()))
			}
		}
	}
	return nil
}

// Contains reports whether outer is dir or one of its ancestors.
func Contains(outer os.FileInfo, dir string) bool {
	for dir := range ancestors(dir) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, outer) {
			return true
		}
	}
	return false
}

// ancestors yields dir and each directory above it, by their absolute names without symbolic links.
func ancestors(dir string) iter.Seq[string] {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	return func(yield func(string) bool) {
		for name := dir; yield(name) && name != filepath.Dir(name); {
			name = filepath.Dir(name)
		}
	}
}
