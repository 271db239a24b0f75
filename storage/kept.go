package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"
)

// Place is where a file is kept when another takes its path, and so for how long.
type Place int

// The places. The zero Place means that a file is not kept.
const (
	// Beside is in the file's own folder, for good.
	Beside Place = iota + 1
	// ForAWhile is among the versions, for Policy.For.
	ForAWhile
	// AsVersion is among the versions, for as long as it is one of its path's newest Policy.Versions.
	AsVersion
	// AsBase is among the versions, for as long as another path's delta may still need it: baseFor.
	AsBase
)

const baseFor = time.Hour

// Keeper is the part of a Target that keeps what is about to be replaced.
type Keeper interface {
	// Keep gives the file at path a second name, which it returns, and leaves the path as it is. It fails with
	// Changed unless the path holds found, so a worker that was frozen cannot keep another file under that name.
	// It overwrites nothing, and succeeds if the file is kept there already. The name is the first of KeptNames that
	// no other file has, or that of the store's own version where the store keeps those.
	Keep(ctx context.Context, lease Lease, path string, found *Object, place Place) (name string, err error)
	// Versions lists what is kept in VersionsFolder, of one path or with "" of all.
	Versions(ctx context.Context, path string) ([]Version, error)
	// Discard removes a file that Versions lists, and refuses any other name. It succeeds if the file is absent.
	Discard(ctx context.Context, name string) error
}

// Archive reads what is kept, and needs no Setup.
type Archive interface {
	// Earlier lists all that is kept of a path: beside it, in VersionsFolder, and by the store itself.
	Earlier(ctx context.Context, path string) ([]Version, error)
	// OpenVersion returns the object at a version's name, as Stat would, and its bytes. The name may be a path.
	OpenVersion(ctx context.Context, v Version) (*Object, io.ReadCloser, error)
}

// Version is a file that is kept.
type Version struct {
	Name string
	// StoreID is set for a version that the store itself keeps, which has no Place.
	StoreID string
	Place   Place
	Size    int64
	// Created is that of its generation, or when someone else wrote it. Kept is when it was replaced.
	Created, Kept time.Time
	// Altered and Foreign say that someone had changed the generation's bytes, or that it is no generation at all.
	Altered, Foreign bool
}

// VersionOf describes an object that is at the given name.
func VersionOf(name string, o *Object) Version {
	v := Version{Name: name, Size: o.Size, Created: o.Modified, Altered: o.Altered, Foreign: o.Generation == nil}
	if o.AsSent() {
		v.Created = o.Generation.Created
	}
	return v
}

// Policy says how long versions stay.
type Policy struct {
	Versions int
	For      time.Duration
}

// Usage is an amount of files.
type Usage struct{ Files, Bytes int64 }

// Prune discards the versions that the policy no longer covers, of one path or with "" of all, oldest first. It returns
// what stays and what it has discarded. A version that the store will not remove holds up no other.
func Prune(ctx context.Context, k Keeper, of string, policy Policy, now time.Time) (stays, discarded Usage, err error) {
	versions, err := k.Versions(ctx, of)
	if err != nil {
		return stays, discarded, err
	}
	slices.SortFunc(versions, func(a, b Version) int {
		return cmp.Or(a.Created.Compare(b.Created), a.Kept.Compare(b.Kept), cmp.Compare(a.Name, b.Name))
	})
	folder := func(v Version) string { return path.Dir(path.Dir(v.Name)) }
	// What a shorter stream has replaced pushes out no other version, but outlasts its time while it is among the newest.
	whole := func(v Version) bool { return v.Place == AsVersion || v.Place == ForAWhile && !v.Altered && !v.Foreign }
	left, wholeLeft := map[string]int{}, map[string]int{} // of each path's files that are kept AsVersion, or are whole
	for _, v := range versions {
		if whole(v) {
			wholeLeft[folder(v)]++
		}
		if v.Place == AsVersion {
			left[folder(v)]++
		}
	}
	var outage error
	for _, v := range versions {
		due := v.Place != Beside && now.Sub(v.Kept) >= policy.For
		if v.Place == AsVersion && policy.Versions > 0 {
			due = left[folder(v)] > policy.Versions
			left[folder(v)]--
		}
		due = due || v.Place == AsBase && now.Sub(v.Kept) >= baseFor
		if whole(v) {
			due = due && wholeLeft[folder(v)] > policy.Versions
			wholeLeft[folder(v)]--
		}
		usage := &stays
		if due && outage == nil {
			switch failure := k.Discard(ctx, v.Name); {
			case failure == nil:
				usage = &discarded
			case KindOf(failure) == Refused:
				err = cmp.Or(err, failure)
			default:
				outage = failure
			}
		}
		usage.Files, usage.Bytes = usage.Files+1, usage.Bytes+v.Size
	}
	return stays, discarded, cmp.Or(outage, err)
}

// Failures of Keep and Discard that every back end has.
var (
	ErrReplaced   = &Error{Op: OpKeep, Kind: Changed, Err: errors.New("the path no longer holds the file that was to be kept")}
	ErrNamesTaken = &Error{Op: OpKeep, Kind: Refused, Err: errors.New("other files have taken each name that it could be kept under")}
	ErrNoVersion  = &Error{Op: OpDiscard, Kind: Refused, Err: errors.New("it is no file in " + VersionsFolder)}
)

// What messages call Keep and Discard.
const (
	OpKeep    = "keep the file that would be replaced"
	OpDiscard = "remove an old version"
)

// CheckNames fails with Refused unless the file is written at a path outside VersionsFolder, or at a name
// under which its generation is kept. So no sender can choose a name among the versions.
func (f File) CheckNames(op string) error {
	var err error
	if strings.HasPrefix(strings.ReplaceAll(f.Path, `\`, "/")+"/", VersionsFolder+"/") {
		err = fmt.Errorf("the path is under the reserved name %s", VersionsFolder)
	} else if f.KeptAs != "" && !Keeps(f.KeptAs, PathKey(f.Path), f.Generation) {
		err = fmt.Errorf("%q is no name under which this generation is kept", f.KeptAs)
	}
	if err != nil {
		return &Error{Op: op, Kind: Refused, Err: err}
	}
	return nil
}
