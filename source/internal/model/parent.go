package model

import "strings"

// Parent is path.Dir for a clean name below a root. It does not read the name to its start, which for each of a
// deep file's directories would add up.
func Parent(name string) string {
	if i := strings.LastIndexByte(name, '/'); i > 0 {
		return name[:i]
	}
	return "."
}
