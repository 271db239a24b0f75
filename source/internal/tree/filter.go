package tree

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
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

// Admits reports whether a walk from the root would take a file of that name.
func (f Filter) Admits(name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if !f.matches(dir, true) {
			return false
		}
	}
	return f.matches(name, false)
}

func (f Filter) matches(name string, isDir bool) bool {
	switch {
	case f.Exclude.match(name, isDir):
		return false
	case isDir || len(f.Include) == 0:
		return true
	}
	for ; name != "."; name, isDir = path.Dir(name), true {
		if f.Include.match(name, isDir) {
			return true
		}
	}
	return false
}
