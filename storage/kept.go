package storage

import (
	"context"
	"time"

	"chunkline/source/chunk"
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
)

// Keeper is the part of a Target that keeps what is about to be replaced.
type Keeper interface {
	// Keep gives the file at path a second name, which it returns, and leaves the path as it is. It fails with
	// Changed unless the path holds found, so a worker that was frozen cannot keep another file under that name.
	// It overwrites nothing, and succeeds if the file is kept there already.
	Keep(ctx context.Context, lease Lease, path string, found *Object, place Place) (name string, err error)
	// Versions lists what is kept ForAWhile or AsVersion, of one path or with "" of all.
	Versions(ctx context.Context, path string) ([]Version, error)
	// Discard removes a kept file. It succeeds if that is absent.
	Discard(ctx context.Context, name string) error
}

// Version is a file that is kept among the versions.
type Version struct {
	Name  string
	Place Place
	Size  int64
	// Created is that of its generation, or when someone else wrote it. Kept is when it was replaced.
	Created, Kept time.Time
}

// Policy says how long versions stay.
type Policy struct {
	Versions int
	For      time.Duration
}

// Usage is an amount of files.
type Usage struct{ Files, Bytes int64 }

// KeptName returns the name under which the object at path is kept. It depends on nothing else, so a step that is
// repeated finds what it has done before.
func KeptName(path string, object *Object, place Place) string {
	name := path + "~" + chunk.FormatCRC(uint64(object.Size))
	if g := object.Generation; g != nil {
		name = path + "~" + g.Created.UTC().Format("20060102T150405.999999999Z")
	}
	if place != Beside {
		return ".chunkline/versions/" + name
	}
	return name
}

// Prune discards the versions that the policy no longer covers, of one path or with "" of all. It returns what stays
// and what it has discarded.
func Prune(ctx context.Context, k Keeper, path string, policy Policy, now time.Time) (stays, discarded Usage, err error) {
	versions, err := k.Versions(ctx, path)
	for _, v := range versions {
		if v.Place == AsVersion && policy.Versions > 0 || now.Sub(v.Kept) < policy.For {
			stays.Files, stays.Bytes = stays.Files+1, stays.Bytes+v.Size
		} else if err = k.Discard(ctx, v.Name); err != nil {
			break
		} else {
			discarded.Files, discarded.Bytes = discarded.Files+1, discarded.Bytes+v.Size
		}
	}
	return stays, discarded, err
}
