// Package sent says what a sender's journals know of its files, and of the sites that have them. It needs no Kafka,
// and does not disturb a sender that is running. It is not meant for other programs.
package sent

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/model"
	"chunkline/source/roster"
)

// File is the newest generation of a path.
type File struct {
	Path string    `json:"path"`
	ID   string    `json:"id"`
	Time time.Time `json:"time"` // when its sending began
	// State is sending, sent, cancelled or failed.
	State string `json:"state"`
	// Size is nil if the journal does not have it, as for a stream that has not ended. SHA256 is empty until all of a file has been read.
	Size   *int64 `json:"size"`
	SHA256 string `json:"sha256,omitempty"`
	// Removed is when --after moved or deleted the file.
	Removed time.Time `json:"removed,omitzero"`
	// Missing is set if a site that wants the file is not known to have it, or if no site has answered.
	Missing bool   `json:"missing"`
	Sites   []Site `json:"sites"`
}

// Site is how a file stands at one site.
type Site struct {
	Group string `json:"group"`
	ID    string `json:"id,omitempty"` // empty for an answer that names only its group
	State State  `json:"state"`
}

// State is whether a site has a file, or why not.
type State string

// The states of a file at a site.
const (
	Published  State = "published"
	Kept       State = "kept"       // under another name, because a newer file has its path
	Presumed   State = "presumed"   // by another site's receipt, from a release that waited only for the first
	Superseded State = "superseded" // by a newer file
	Skipped    State = "skipped"    // by the site's filters, or its --from now
	Refused    State = "refused"
	Missing    State = "missing" // there is no receipt, or one of a failure that a resend may mend
)

// States lists them all.
var States = []State{Published, Kept, Presumed, Superseded, Skipped, Refused, Missing}

var stateOfStanding = map[model.Standing]State{
	model.Has: Published, model.HasNewer: Superseded, model.LeavesOut: Skipped, model.Waives: Skipped,
	model.Presumed: Presumed, model.Refuses: Refused, model.Lacks: Missing,
}

// ErrNoJournal means that no sender has used any of the state directories.
var ErrNoJournal = errors.New("no sender's journal")

// Each visits the files that were sent to a topic, journal by journal and in the order of their paths. It fails if none
// of the state directories has a journal of that topic.
func Each(ctx context.Context, stateDirs []string, topic string, visit func(File) error) error {
	var topics []string
	for _, dir := range stateDirs {
		for _, name := range []string{journal.SendFile, journal.WatchFile} {
			view, err := journal.OpenView(ctx, filepath.Join(dir, name), topic)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err != nil {
				return err
			}
			topics = append(topics, view.Topics...)
			err = view.Each(ctx, func(e *model.Entry) error {
				if e.InMirror() { // its manifest answers for it
					return nil
				}
				return visit(describe(e, &view.Sites))
			})
			if err = errors.Join(err, view.Close()); err != nil {
				return err
			}
		}
	}
	switch slices.Sort(topics); {
	case len(topics) == 0:
		return ErrNoJournal
	case !slices.Contains(topics, topic):
		return fmt.Errorf("nothing was sent to topic %q; give --topic one of %s", topic, strings.Join(slices.Compact(topics), ", "))
	}
	return nil
}

func describe(e *model.Entry, known *model.Sites) File {
	f := File{Path: e.Path, ID: e.ID, Time: e.Created.UTC(), State: string(e.State), SHA256: hex.EncodeToString(e.SHA256), Removed: e.Removed, Sites: sitesOf(e, known)}
	if e.Streamed != nil {
		f.Size, f.SHA256 = &e.Streamed.Size, hex.EncodeToString(e.Streamed.SHA256)
	} else if e.FileVersion != (model.Version{}) || !e.Removed.IsZero() {
		f.Size = new(e.Size())
	}
	f.Missing = len(f.Sites) == 0 || slices.ContainsFunc(f.Sites, func(s Site) bool { return s.State == Missing || s.State == Refused })
	return f
}

// sitesOf returns the sites on the roster, and any other that needs nothing more, such as a guest.
func sitesOf(e *model.Entry, known *model.Sites) []Site {
	sites := make([]Site, 0, len(known.Roster))
	add := func(site *roster.Entry) {
		state := stateOfStanding[known.Standing(e, site)]
		if e.Receipt(site.Site).Answer == model.Kept {
			state = Kept
		} else if state == Presumed && slices.Contains(e.Published, site.Group) {
			state = Published
		}
		sites = append(sites, Site{site.Group, site.Site, state})
	}
	for i := range known.Roster {
		add(&known.Roster[i])
	}
	for _, r := range e.Receipts {
		if (r.Answer.Settles() || len(known.Roster) == 0) && !slices.ContainsFunc(sites, func(s Site) bool { return s.ID == r.Site }) {
			add(&roster.Entry{Site: r.Site, Group: r.Group})
		}
	}
	for state, groups := range map[State][]string{Published: e.Published, Skipped: e.Skipped} {
		for _, group := range groups {
			if !slices.ContainsFunc(sites, func(s Site) bool { return s.Group == group }) {
				sites = append(sites, Site{Group: group, State: state})
			}
		}
	}
	slices.SortFunc(sites, func(a, b Site) int { return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.ID, b.ID)) })
	return sites
}
