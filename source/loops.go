package source

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"chunkline/source/delivered"
	"chunkline/source/internal/journal"
)

// loopGuard keeps a sender that runs again and again from sending what its own topic has delivered. A destination
// below the sender's directory is left out, and a directory within a destination is refused.
type loopGuard struct {
	cfg     *Config
	journal *journal.Journal // is bound to the topic
	logged  sync.Map         // of directories that were left out
}

// topic returns the sender's topic, and whether its identity is known.
func (g *loopGuard) topic() (delivered.Topic, bool) {
	origin := g.journal.Origin()
	return delivered.Topic{Cluster: origin.Cluster, Name: g.cfg.Topic, ID: origin.Topic}, origin.Cluster != ""
}

// leavesOut reports whether a directory is a destination of the topic. A nil guard leaves out nothing.
func (g *loopGuard) leavesOut(dir string) bool {
	if g == nil {
		return false
	}
	if topic, known := g.topic(); !known || !topic.To(dir) {
		return false
	}
	if _, logged := g.logged.LoadOrStore(dir, true); !logged {
		g.cfg.Log.Info("leaving out a directory that this topic is delivered to", "dir", dir, "topic", g.cfg.Topic)
	}
	return true
}

// check refuses any of the names that is a destination of the topic, or a directory within one.
func (g *loopGuard) check(names ...string) error {
	if g == nil {
		return nil
	}
	topic, known := g.topic()
	for _, name := range names {
		if info, err := os.Stat(name); !known || err != nil || !info.IsDir() {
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
