package plan

import (
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"chunkline/source/internal/model"
)

// A site releases a marker if it has read the whole folder from Kafka, or if the marker says that it has all the
// files. So a marker says where those lie and which sites have them, and it goes again to a site only once that has.

// surveyAgain is when a marker's folder is looked at again, if no answer has caused that before.
const surveyAgain = 10 * time.Minute

// shortfall is the file for which a site's folder is incomplete.
type shortfall struct {
	path, reason string
	lasting      bool // the sender cannot make it good
	unasked      bool // the file is gone, so the site cannot be asked, but its receipt may yet come
}

// Surveyed answers a Survey. own is the entry of the marker's path, and below yields the entries in its directory
// and below.
func (p *Planner) Surveyed(now time.Time, marker model.File, own *model.Entry, below iter.Seq[*model.Entry]) {
	p.now = now
	folder, short := model.Folder{Since: p.batchStart(marker, own)}, map[*site]shortfall{}
	guests := map[string]int{} // how many of the files each site has that is not on the roster
	dir, _ := path.Split(marker.Path)
	for e := range below {
		present := p.holds(marker, e.Path)
		isSibling := e.Marker && !strings.Contains(strings.TrimPrefix(e.Path, dir), "/")
		if e.Path == marker.Path || isSibling || !present && (e.State != model.Sent || !e.Created.After(folder.Since)) {
			continue
		}
		// An earlier release noted no offsets. Such a file counts only if a site can be shown to have it, or be sent it.
		if len(e.Span) == 0 && (len(p.sites) == 0 || !present && !e.HasArrived()) {
			continue
		}
		folder.Files++
		for _, r := range e.Receipts {
			if r.Answer.Settles() && p.site(r.Site) == nil {
				guests[r.Site]++
			}
		}
		folder.Unplaced = folder.Unplaced || e.Elsewhere || e.Truncated || len(e.Span) == 0
		for _, x := range e.Span {
			folder.Span = folder.Span.With(x)
		}
		for _, s := range p.sites {
			if found := p.shortfall(e, s, present); found.path != "" && !short[s].lasting {
				short[s] = found
			}
		}
	}
	for _, s := range p.sites {
		if was := own.Folder; marker.To != nil && was != nil && folder.Files < was.Files && !slices.Contains(was.Complete, s.Site) {
			short[s] = shortfall{path: dir, reason: "has had files that the sender has forgotten", lasting: true}
		}
		if short[s].path == "" && (marker.To == nil || slices.Contains(marker.To, s.Site)) {
			folder.Complete = append(folder.Complete, s.Site)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(guests)) {
		if guests[id] == folder.Files && marker.To == nil {
			folder.Complete = append(folder.Complete, id)
		}
	}
	if folder.Unplaced {
		folder.Span = nil
	}
	if marker.Folder = &folder; marker.To == nil || p.address(&marker, short) {
		p.out.Send = append(p.out.Send, marker)
	}
}

// batchStart returns when the marker was created that this generation of it follows.
func (p *Planner) batchStart(marker model.File, own *model.Entry) time.Time {
	again := marker.To != nil || own.State != model.Sent || !p.opts.Once && own.FileVersion == marker.Version
	switch {
	case again && own.Folder != nil:
		return own.Folder.Since
	case !again && own.Marker:
		return own.Created
	}
	return time.Time{}
}

// holds reports whether the sender has the file that goes under a path in a marker's directory.
func (p *Planner) holds(marker model.File, sent string) bool {
	if p.opts.Once {
		return p.run.paths[sent]
	}
	dir, _ := path.Split(marker.Path)
	return p.files[path.Join(path.Dir(marker.Name), strings.TrimPrefix(sent, dir))] != nil
}

// shortfall returns how one of a folder's files keeps it from being complete at a site, or the zero value. It is not
// enough that the site can read the file, since a site that is named as complete releases the marker at once.
func (p *Planner) shortfall(e *model.Entry, s *site, present bool) shortfall {
	switch standing := p.known.Standing(e, &s.Entry); {
	case standing == model.Waives:
		return shortfall{path: e.Path, reason: "was sent before the site began with --from now", lasting: true}
	case standing <= model.Presumed && e.State == model.Sent:
		return shortfall{}
	case present:
		return shortfall{path: e.Path, reason: "has no receipt from it"}
	case !p.opts.Once && len(e.Span) > 0 && p.need(e, s) == ask: // a run hears only of its own files
		return shortfall{path: e.Path, unasked: true}
	}
	return shortfall{path: e.Path, reason: "is no longer at the sender", lasting: true}
}

// address leaves in a marker's To the sites that have its folder, and reports whether there are any.
func (p *Planner) address(marker *model.File, short map[*site]shortfall) bool {
	f := p.files[p.keyOf(*marker)]
	for _, id := range marker.To {
		s := p.site(id)
		switch d, found := f.debt(s), short[s]; {
		case d == nil || found.path == "":
		case found.lasting:
			reason := fmt.Sprintf("its folder is incomplete, because %s %s", found.path, found.reason)
			p.log(slog.LevelWarn, "a site does not get the marker; `chunkline replay` there publishes one that it holds", "marker", p.local(f), "site", s.Group, "reason", reason)
			p.park(d, "it does not get the marker "+marker.Path+": "+reason)
		default:
			if found.unasked {
				p.log(slog.LevelWarn, "the marker waits for a site's receipt for a file that is gone; if none comes, touch the marker", "marker", p.local(f), "site", s.Group, "path", found.path)
			}
			p.schedule(f, d, surveyAgain)
			if dir := dirOf(*marker); !slices.Contains(s.blocked[dir], f) {
				s.blocked[dir] = append(s.blocked[dir], f)
			}
		}
	}
	if marker.To = marker.Folder.Complete; len(marker.To) > 0 {
		return true
	}
	p.repaying--
	p.release(f)
	p.inspectToRepay(f)
	return false
}

// unblockMarkers gives another turn to the markers above a file that a site has answered for, or no longer lacks.
func (p *Planner) unblockMarkers(s *site, local model.File) {
	for dir := dirOf(local); len(s.blocked) > 0; dir = model.Parent(dir) {
		for _, marker := range s.blocked[dir] {
			if d := marker.debt(s); d != nil && d.stage == queued {
				p.schedule(marker, d, 0)
			}
		}
		if delete(s.blocked, dir); dir == "." {
			return
		}
	}
}
