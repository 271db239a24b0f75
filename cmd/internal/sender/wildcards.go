package sender

import (
	"os"
	"path"
	"path/filepath"
	"strings"
)

// ExpandWildcards does for the last element of each name what the shells of Windows leave to programs: * and ? match
// without regard to case. As in a Unix shell, they match no leading dot, and a name without a match stays as it is.
func ExpandWildcards(names []string) (expanded []string) {
	for _, name := range names {
		if matches := matching(name); matches != nil {
			expanded = append(expanded, matches...)
		} else {
			expanded = append(expanded, name)
		}
	}
	return expanded
}

func matching(name string) (matches []string) {
	dir, base := filepath.Split(name)
	if !strings.ContainsAny(base, "*?") {
		return nil
	}
	pattern := strings.ReplaceAll(strings.ToLower(base), "[", `\[`) // which is an ordinary character on Windows
	entries, _ := os.ReadDir(filepath.Clean(dir))                   // the name is then reported as missing
	for _, entry := range entries {
		hidden := strings.HasPrefix(entry.Name(), ".") && !strings.HasPrefix(base, ".")
		if ok, _ := path.Match(pattern, strings.ToLower(entry.Name())); ok && !hidden {
			matches = append(matches, dir+entry.Name())
		}
	}
	return matches
}
