// Package versions finds the versions of a path at a destination, and reads one back. It needs no ledger.
package versions

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"chunkline/storage"
)

// Where says where a version lies, and so for how long it stays.
type Where string

const (
	Current  Where = "current"  // at the path
	Beside   Where = "beside"   // in the path's folder, for good
	Replaced Where = "replaced" // among the versions, under --keep-for
	Numbered Where = "version"  // among the versions, under --keep-versions
	Base     Where = "base"     // among the versions, for an hour, as the base of a delta
	Bucket   Where = "bucket"   // a noncurrent version in a bucket with versioning
)

// Origin says whose bytes a version has.
type Origin string

const (
	Sent    Origin = "sent"
	Edited  Origin = "edited"  // sent, and then changed at the destination
	Foreign Origin = "foreign" // not written by chunkline
)

// Version is a file that a path holds or has held.
type Version struct {
	ID string `json:"id"`
	// Created is when its sender began it, or else when someone wrote it at the destination.
	Created time.Time `json:"created"`
	Size    int64     `json:"size"`
	Where   Where     `json:"where"`
	Origin  Origin    `json:"origin"`
	Name    string    `json:"name"`
	Kept    time.Time `json:"kept,omitzero"`

	stored storage.Version
}

// History is all versions of a path, oldest first, and the current one last.
type History struct {
	Path     string    `json:"path"`
	Versions []Version `json:"versions"`
}

// List returns a path's history. It fails if there is no version at all.
func List(ctx context.Context, dest storage.Store, path string) (History, error) {
	// In this order, a file that is replaced meanwhile is listed twice and not missed.
	current, err := dest.Target(false).Stat(ctx, path)
	if err != nil {
		return History{}, err
	}
	earlier, err := dest.Earlier(ctx, path)
	if err != nil {
		return History{}, err
	}
	slices.SortFunc(earlier, func(a, b storage.Version) int {
		return cmp.Or(a.Created.Compare(b.Created), a.Kept.Compare(b.Kept), cmp.Compare(a.Name, b.Name))
	})
	h := History{Path: path}
	for _, v := range earlier {
		h.add(v, []Where{0: Bucket, storage.Beside: Beside, storage.ForAWhile: Replaced, storage.AsVersion: Numbered, storage.AsBase: Base}[v.Place])
	}
	if current != nil {
		h.add(storage.VersionOf(path, current), Current)
	}
	if h.Versions == nil {
		return h, fmt.Errorf("%s has no file at %q, and keeps none of that path", dest, path)
	}
	return h, nil
}

func (h *History) add(v storage.Version, where Where) {
	origin := Sent
	if v.Foreign {
		origin = Foreign
	} else if v.Altered {
		origin = Edited
	}
	// A version as it was sent keeps its id when it is replaced, so an id that was listed earlier still names it.
	// Of several from one moment, which are next to each other, only the first can have that id.
	identity := fmt.Sprintln(h.Path, v.Created.UnixNano(), v.Size)
	if n := len(h.Versions); origin != Sent || n > 0 && h.Versions[n-1].Created.Equal(v.Created) {
		identity += v.Name
	}
	h.Versions = append(h.Versions, Version{
		ID: storage.PathKey(identity)[:12], Created: v.Created.UTC(), Size: v.Size, Where: where, Origin: origin, Name: v.Name, Kept: v.Kept.UTC(), stored: v,
	})
}

// At returns the newest version that was created by the given time. A file that was edited
// is not returned, because it would pass for the one that was sent.
func (h History) At(t time.Time) (Version, error) {
	for i, v := range slices.Backward(h.Versions) {
		switch {
		case v.Created.After(t):
		case v.Origin != Sent && i > 0 && h.Versions[i-1].Created.After(t): // the current file, which was put there with an old time
		case v.Origin == Edited:
			return v, fmt.Errorf("%q was changed at the destination, and does not have its sender's checksum; to get it as it is, give --version-id %s", v.Name, v.ID)
		default:
			return v, nil
		}
	}
	oldest := slices.MinFunc(h.Versions, func(a, b Version) int { return a.Created.Compare(b.Created) })
	return Version{}, fmt.Errorf("no version of %q is from %s or earlier; the oldest is from %s", h.Path, t.Local().Format(time.RFC3339), oldest.Created.Local().Format(time.RFC3339))
}

// Named returns the version that has the given id or name.
func (h History) Named(id string) (Version, error) {
	for _, v := range h.Versions {
		if id == v.ID || id == v.Name || id == v.stored.StoreID {
			return v, nil
		}
	}
	return Version{}, fmt.Errorf("%q has no version %q; see chunkline versions list", h.Path, id)
}
