package simulation

import (
	"bytes"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/source/manifest"
	"chunkline/source/roster"
	"chunkline/storage"
)

// replica is a site's copy of the mirror, and what the checks have seen of it. A removal is checked as it takes effect,
// executors after each command, and the tree once all is at rest. Every check of an ordinary file applies too.
type replica struct {
	*world
	sender *mirrorSender
	// entries is the destination's listing, and claims the directories and links that the mirror has made.
	entries map[string]storage.Entry
	claims  map[string]bool
	foreign map[*path]*storage.Object // that must stay as they are

	runs     map[uint64]execution // that are leased, by token
	finished *execution           // that the command being applied reports as done
	executed map[execution]bool
	applied  map[*generation]bool // the manifests that have an event which says so

	flaw storeFlaw
}

// storeFlaw is set only to show that the checks can fail.
type storeFlaw int

const (
	fencesNoRemoval  storeFlaw = iota + 1 // it carries one out however late that comes
	hidesDeleted                          // its listing lacks the files that the sender has deleted
	mistakesLineages                      // it gives every sender's file the mirror's
)

// execution is the executor's run for a manifest. A ledger that was lost knows of none.
type execution struct {
	epoch    string
	manifest *generation
}

// What the checks say.
const (
	removesNewerFile = "removes a file that has come since it looked"
	removesWrongFile = "removes a file that no later manifest leaves out"
	changesForeign   = "has changed a file that is not the mirror's"
	differsAtRest    = "differs from the sender's tree"
)

func (r *replica) manifests() []*generation {
	return r.path(chunk.ManifestPath(mirrorPrefix)).generations
}

// ownLineage returns the lineage that tells g from a different file of its name. A mirror's does not.
func (g *generation) ownLineage() string {
	if chunk.IsMirrorID(g.lineage) {
		return ""
	}
	return g.lineage
}

// listed returns a manifest's files by their paths.
func listed(m *generation) map[string]manifest.Entry {
	files := map[string]manifest.Entry{}
	reader, err := manifest.NewReader(bytes.NewReader(slices.Concat(m.values...)))
	if err != nil {
		panic(err)
	}
	for _, e := range reader.Entries() {
		if e.Kind == manifest.File {
			files[reader.Path(e.Name)] = *e
		}
	}
	return files
}

// published takes in that g has just taken its path.
func (r *replica) published(p *path, g *generation) {
	if r.foreign[p] != nil {
		r.failf("%s %s: %s", r.group, changesForeign, p.name)
	}
	r.put(storage.Entry{Path: p.name, Size: g.sum.Size, ModTime: r.sender.modified[g.ID]})
}

// remove carries out a removal that was prepared for what was found.
func (r *replica) remove(p *path, found *storage.Object) {
	there := r.objectAt(p.name)
	if there == nil {
		return
	}
	r.saw(fileRemoved)
	r.logf("%s is removed", p.name)
	if !found.Same(there) {
		r.failf("P4: %s %s: %s", r.group, removesNewerFile, p.name)
		return
	} else if p.own != nil || there.Lineage != chunk.MirrorID(mirrorPrefix) || r.foreign[p] != nil {
		r.failf("%s %s: %s", r.group, changesForeign, p.name)
		return
	}
	g := p.generation(there.Generation.ID)
	if !slices.ContainsFunc(r.manifests(), func(m *generation) bool {
		return m.writes > 0 && m.Created.After(g.Created) && listed(m)[p.name].ID == ""
	}) {
		r.failf("%s %s: %s", r.group, removesWrongFile, g.ID)
	}
	if !r.hasKept(p, g.values, false) {
		r.failf("P8: a removal %s %s", lastCopyLost, g.ID)
	}
	if g.taken {
		r.saw(removedAgain)
	}
	// A ledger that has forgotten the path may write an old record's file again, which must then go again.
	if g.taken = true; r.amnesia {
		p.visible, p.replayed = nil, true
	}
	r.drop(p.name)
}

// checkDisplaced checks what a link is about to replace, or what is removed as a link.
func (r *replica) checkDisplaced(name string) {
	p := r.pathNamed(name)
	switch {
	case p == nil:
	case r.foreign[p] != nil:
		r.failf("%s %s: %s", r.group, changesForeign, name)
	case p.object != nil:
		// A file of a later manifest may land just after the look at its path. That manifest's comparison finds it lacking.
		g := p.generation(p.object.Generation.ID)
		if g.taken, p.replayed = true, true; !chunk.IsMirrorID(g.lineage) && !r.hasKept(p, g.values, false) {
			r.failf("P8: a change of a link %s %s", lastCopyLost, g.ID)
		}
	}
}

// anticipate sees a command before the ledger does. A removal is a generation of its path, with its manifest's id.
func (r *replica) anticipate(s *wire.Submission) {
	r.finished = nil
	for _, op := range s.Ops {
		for _, name := range op.GetRemove().GetPaths() {
			g := &generation{Generation: op.GetRemove().Manifest.Generation(), flaw: unfinished}
			g.Path = name
			p := r.path(name)
			if at, known := slices.BinarySearchFunc(p.generations, g, func(a, b *generation) int { return a.Compare(b.Generation) }); !known {
				p.generations = slices.Insert(p.generations, at, g)
			}
		}
		f := op.GetFinish()
		if f == nil || s.Epoch != r.coordinator.epoch || !r.coordinator.leased(f.Token) {
			continue
		}
		if run, is := r.runs[f.Token]; is && run.epoch == s.Epoch && f.GetDone() != nil {
			r.finished = &run
		}
		if c := f.GetCompared(); c != nil {
			r.checkCompared(r.path(f.Key.Path).generation(f.Key.Id), c)
		}
	}
}

func (r *replica) checkCompared(m *generation, c *wire.Compared) {
	switch c.Standing {
	case wire.Applied:
		for name, e := range listed(m) {
			if r.path(name).generation(e.ID).writes == 0 {
				r.failf("%s says that %s is applied, and has never had %s", r.group, m.ID, e.ID)
			}
		}
	case wire.Overtaken:
		r.saw(manifestOvertaken)
	case wire.Lost:
		r.saw(manifestLost)
	case wire.Refused:
		if strings.Contains(c.Reason, "would delete") { // the sender never deletes enough
			r.failf("%s refuses %s: %s", r.group, m.ID, c.Reason)
		}
	}
}

// observe checks that executors run for applied manifests, once each, and for no file of the mirror.
func (r *replica) observe(reply *wire.Reply) {
	if run := r.finished; run != nil && len(reply.Results) > 0 {
		if r.saw(manifestExecuted); r.executed[*run] {
			r.failf("%s has run the executor twice for %s", r.group, run.manifest.ID)
		}
		r.executed[*run] = true
	}
	for _, result := range reply.Results {
		for _, task := range result.Tasks {
			if task.Kind != wire.Task_KIND_RUN {
				continue
			}
			if g, e := r.checkEvent(task.Events[0]); e.Type == event.TypeApplied {
				r.runs[task.Token] = execution{r.coordinator.epoch, g}
			} else if g.lineage == chunk.MirrorID(mirrorPrefix) {
				r.failf("%s runs the executor for the event %s of %s", r.group, e.Type, g.ID)
			}
		}
	}
}

// hear takes an event that has reached Kafka.
func (r *replica) hear(g *generation, e event.Event) {
	if e.Type == event.TypeApplied {
		r.applied[g] = true
	}
	r.sender.events = append(r.sender.events, e)
}

// difference says how the site's tree is not the sender's, or nothing.
func (r *replica) difference() string {
	s, extra := r.sender, map[string]bool{}
	for name := range r.entries {
		extra[name] = true
	}
	for _, n := range s.Nodes() {
		e, there := r.entries[n.Path]
		delete(extra, n.Path)
		switch {
		case n.Type != 0 && !r.directory:
			extra[n.Path] = there
		case !there:
			return n.Path + " is missing"
		case e.Mode.Type() != n.Type || e.Target != n.Target:
			return fmt.Sprintf("%s is %s %s", n.Path, e.Mode, e.Target)
		case n.Type == fs.ModeDir && e.Mode.Perm() != n.Version.PermBits, n.Type == 0 && r.directory && !e.ModTime.Equal(n.Version.ModTime()):
			return fmt.Sprintf("%s has the mode %s and the time %s", n.Path, e.Mode, e.ModTime)
		case n.Type == 0:
			if p := r.path(n.Path); p.object == nil || !bytes.Equal(slices.Concat(p.generation(p.object.Generation.ID).values...), s.Files[n.Name].Content) {
				return n.Path + " has other content"
			}
		}
	}
	for _, e := range r.listing() {
		p := r.pathNamed(e.Path)
		switch {
		case !extra[e.Path], r.foreign[p] != nil:
		case r.hasAnyIn(e.Path):
		case p != nil && p.object != nil && p.object.Lineage != chunk.MirrorID(mirrorPrefix):
		default:
			return e.Path + " is there, though the sender has deleted it"
		}
	}
	return ""
}

// unrest says what the mirror has yet to achieve at the site, or nothing.
func (r *replica) unrest() string {
	if difference := r.difference(); difference != "" {
		return differsAtRest + ": " + difference
	}
	sent := r.sender.Journal[chunk.ManifestPath(mirrorPrefix)]
	if shown := r.coordinator.ledger.Status().Mirrors; len(shown) != 1 || shown[0].State != roster.Applied || shown[0].Applied.ID != sent.ID {
		return fmt.Sprintf("it has not applied %s: %+v", sent.ID, shown)
	}
	return r.world.unrest()
}

// checkOutcome checks that what is not the mirror's is still there, and that each applied manifest has had its executor.
func (r *replica) checkOutcome() {
	for _, p := range r.paths {
		if object := r.foreign[p]; object != nil && r.objectAt(p.name) != object {
			r.failf("%s %s: %s", r.group, changesForeign, p.name)
		}
		for _, g := range p.generations {
			// A file of the mirror may replace one without a lineage, as any sender's may. A removal must not.
			replaced := g.lineage == "" && slices.ContainsFunc(p.generations, func(newer *generation) bool {
				return newer.Compare(g.Generation) > 0 && (newer.writes > 0 || newer.confirmed && newer.values != nil)
			})
			if g.ID == contestant && (g.writes > 0 || g.view.State == api.Superseded) && !replaced && !r.holds(p, g.values) {
				r.failf("P8: the mirror %s another sender's file", lastCopyLost)
			}
		}
	}
	for _, m := range r.manifests() {
		if r.applied[m] && r.executes && r.guarantee != atMostOnce && !r.amnesia && !r.executed[execution{r.coordinator.epoch, m}] {
			r.failf("%s has applied %s, and its executor never succeeded", r.group, m.ID)
		}
	}
}
