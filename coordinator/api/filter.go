package api

import (
	"slices"
	"strings"
)

// Globs are those of --include and --exclude.
type Globs struct {
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
}

// String gives the filter as flags, which are the same for the same globs in any order.
func (f *Globs) String() string {
	if f == nil || len(f.Include)+len(f.Exclude) == 0 {
		return "none"
	}
	flags := func(name string, globs []string) (words []string) {
		for _, glob := range slices.Compact(slices.Sorted(slices.Values(globs))) {
			words = append(words, name, glob)
		}
		return words
	}
	return strings.Join(append(flags("--include", f.Include), flags("--exclude", f.Exclude)...), " ")
}
