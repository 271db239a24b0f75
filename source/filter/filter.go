// Package filter chooses files by name, for the --include and --exclude of senders and receivers.
package filter

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"chunkline/source/chunk"
)

// Globs is patterns for names below a root. One with a slash before its end is
// matched against the whole name, and any other against the last segment. One
// that ends in a slash matches only directories.
type Globs []string

// Check says why a pattern cannot be used, or returns nil.
func (g Globs) Check() error {
	for _, pattern := range g {
		switch {
		case strings.Trim(pattern, "/") == "":
			return errors.New("has an empty pattern")
		case !doublestar.ValidatePattern(pattern):
			return fmt.Errorf("%q is not a valid glob", pattern)
		}
	}
	return nil
}

func (g Globs) match(name string, isDir bool) bool {
	return slices.ContainsFunc(g, func(pattern string) bool {
		pattern, onlyDirs := strings.CutSuffix(pattern, "/")
		switch {
		case onlyDirs && !isDir:
			return false
		case strings.Contains(pattern, "/"):
			return doublestar.MatchUnvalidated(strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/"), name)
		}
		return doublestar.MatchUnvalidated(pattern, path.Base(name))
	})
}

// Filter chooses among the names below a root. A directory that matches stands
// for all that is in it. The zero value takes everything.
type Filter struct {
	Include Globs // if there are any, a file must match one
	Exclude Globs // comes first
}

// Empty reports whether the filter has no globs, and so takes everything.
func (f Filter) Empty() bool { return len(f.Include)+len(f.Exclude) == 0 }

// Admits reports whether a walk from the root would take a file of that name. It takes a mirror's manifest if it may
// take any of the mirror's files.
func (f Filter) Admits(name string) bool {
	if f.Empty() {
		return true
	}
	if prefix, is := chunk.MirrorOf(name); is {
		return f.MayAdmitBelow(prefix)
	}
	for dir := above(name); dir != "." && len(f.Exclude) > 0; dir = above(dir) {
		if !f.Matches(dir, true) {
			return false
		}
	}
	return f.Matches(name, false)
}

// AdmitsAllIn reports whether a file in a folder is taken whatever its name, unless that name is excluded.
func (f Filter) AdmitsAllIn(folder string) bool { return f.Admits(path.Join(folder, "\x00")) }

// MayAdmitBelow reports whether anything in a folder could be taken.
func (f Filter) MayAdmitBelow(folder string) bool {
	if folder == "" {
		return true
	}
	for dir := folder; dir != "."; dir = path.Dir(dir) {
		if !f.Matches(dir, true) {
			return false
		}
	}
	return len(f.Include) == 0 || slices.ContainsFunc(f.Include, func(pattern string) bool {
		pattern = strings.TrimSuffix(pattern, "/")
		if !strings.Contains(pattern, "/") {
			return true
		}
		pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/")
		fixed := pattern + "/" // what every match begins with
		if i := strings.IndexAny(pattern, `*?[{\`); i >= 0 {
			fixed = pattern[:i]
		}
		return strings.HasPrefix(fixed, folder+"/") || strings.HasPrefix(folder+"/", fixed)
	})
}

// Matches reports whether a name is taken, given that the directories above it are.
func (f Filter) Matches(name string, isDir bool) bool {
	switch {
	case f.Exclude.match(name, isDir):
		return false
	case isDir || len(f.Include) == 0:
		return true
	}
	for ; name != "."; name, isDir = above(name), true {
		if f.Include.match(name, isDir) {
			return true
		}
	}
	return false
}

// above is path.Dir for a clean name. It does not read the name to its start, which for each of its directories would add up.
func above(name string) string {
	if i := strings.LastIndexByte(name, '/'); i > 0 {
		return name[:i]
	}
	return "."
}
