package rig

import (
	"slices"
	"strings"
)

// Override joins lists of arguments. A flag in a later list replaces that flag in the earlier
// ones, because chunkline refuses a flag that is given twice. In all lists but the last, a word
// that follows a flag without "=" is taken for its value.
func Override(lists ...[]string) (args []string) {
	for _, list := range lists {
		for _, arg := range list {
			if arg == "--" {
				break
			}
			if name, _, _ := strings.Cut(arg, "="); strings.HasPrefix(name, "--") {
				args = without(args, name)
			}
		}
		args = slices.Concat(args, list)
	}
	return args
}

func without(args []string, flag string) (kept []string) {
	for i := 0; i < len(args); i++ {
		switch name, _, joined := strings.Cut(args[i], "="); {
		case name != flag:
			kept = append(kept, args[i])
		case !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "--"):
			i++
		}
	}
	return kept
}
