package manifest

import (
	"path"
	"strings"

	"chunkline/source/chunk"
)

// maxHops is how many links Linux follows in one path.
const maxHops = 40

// LinkContent returns the Content of a link, which no file has.
func LinkContent(target string) Content { return Content{-1, chunk.Checksum([]byte(target))} }

// Links is the targets of a mirror's links, by their names.
type Links map[string]string

// LeadsOutside reports whether a link is absolute or leads out of the mirror, by itself or through the other links.
//
// A target that has ".." after a name counts as outside, since a later manifest could make that name a link. The others
// climb only through real directories, so no set of them that sites have ever made can lead out together.
func (l Links) LeadsOutside(name string) bool {
	hops := 0
	_, inside := l.follow(name, &hops)
	return !inside
}

// follow returns the name that a link leads to. Links that go round in a circle lead nowhere, and so not outside.
func (l Links) follow(link string, hops *int) (at string, inside bool) {
	target := l[link]
	first, _, _ := strings.Cut(target, "/")
	if first == "" || strings.Contains(first, ":") || strings.Contains(target, `\`) { // as Windows reads those
		return "", false
	}
	at, descended := path.Dir(link), false
	for segment := range strings.SplitSeq(target, "/") {
		switch {
		case segment == "" || segment == ".":
		case segment == ".." && (descended || at == Root):
			return "", false
		case segment == "..":
			at = path.Dir(at)
		default:
			if at, descended = path.Join(at, segment), true; l[at] != "" && *hops < maxHops {
				*hops++
				if at, inside = l.follow(at, hops); !inside {
					return "", false
				}
			}
		}
	}
	return at, true
}
