package storage

import (
	"cmp"
	"fmt"
	"iter"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"chunkline/source/chunk"
)

// A kept name has a label that says what is kept, so that a listing tells all that Prune needs:
//
//	db/dump~LABEL.sql.gz                                          Beside
//	.chunkline/versions/db%2Fdump.sql.gz~HASH/LABEL.PLACE/dump.sql.gz   the other places
//
// The label is a time and a tag, such as 20260102T030405.000000000Z-1a2b3c4d. Each path has one folder
// among the versions, so no file can be in a folder's way. These names are a stored format.

// VersionsFolder holds the files that are not kept beside their successor.
const VersionsFolder = chunk.Reserved + "/versions"

const (
	stampLayout  = "20060102T150405.000000000Z"
	labelPattern = `(\d{8}T\d{6}\.\d{9}Z)-[0-9a-f]{8}(-edited-[0-9a-f]{8}|-foreign)?(?:-\d)?`
	maxLabel     = len(stampLayout) + len("-1a2b3c4d-edited-1a2b3c4d-9")
	maxSegment   = 255
	// maxKeptName leaves room in a bucket's key for a prefix of 256 bytes.
	maxKeptName = chunk.MaxPath - 256
)

var (
	anyLabel    = regexp.MustCompile(labelPattern)
	wholeLabel  = regexp.MustCompile(`^` + labelPattern + `$`)
	versionName = regexp.MustCompile(`^` + regexp.QuoteMeta(VersionsFolder) + `/[^/]*~[0-9a-f]{16}/([^/]+)\.([a-z]+)/[^/]+$`)
	// extension takes in the one before that of a compressed or encrypted file, as in a.tar.gz.
	extension = regexp.MustCompile(`(?i)^.+?((?:\.[a-z][a-z0-9]{0,7})?\.(?:gz|bz2|xz|zst|lz4|br|age|gpg)|\.[a-z0-9]{1,10})$`)

	placeWords = []string{Beside: "kept", ForAWhile: "replaced", AsVersion: "version", AsBase: "base"}
	// Windows takes a colon for a stream, and some stores take a backslash for a slash.
	escaper = strings.NewReplacer("/", "%2F", `\`, "%5C", ":", "%3A")
)

// KeptName returns the name under which the object at path is kept. It depends on nothing else, so a step that is
// repeated finds what it has done before. For a generation that is not altered, only the generation counts.
func KeptName(path string, object *Object, place Place) string {
	return keptName(path, label(path, object), place)
}

// KeptNames yields KeptName, and then the names to try if another file has taken that.
func KeptNames(path string, object *Object, place Place) iter.Seq[string] {
	return func(yield func(string) bool) {
		first := label(path, object)
		for n, next := 2, first; n <= 10 && yield(keptName(path, next, place)); n++ {
			next = first + "-" + strconv.Itoa(n)
		}
	}
}

func keptName(name, label string, place Place) string {
	if before, after, fits := besideName(name); fits && place == Beside {
		return before + label + after
	}
	stem, ext := splitExtension(path.Base(name))
	return VersionsOf(name) + "/" + label + "." + placeWords[place] + "/" + cut(escaper.Replace(stem), maxSegment-len(ext)) + ext
}

// besideName returns what comes before and after the label. In a folder that leaves no room for a
// label, a file is kept among the versions instead, though still for good.
func besideName(name string) (before, after string, fits bool) {
	folder, base := path.Split(name)
	stem, ext := splitExtension(base)
	room := min(maxSegment, maxKeptName-len(folder)) - len("~") - maxLabel - len(ext)
	if escaped := escaper.Replace(stem); escaped != stem || len(stem) > room {
		hash := "-" + PathKey(name)[:16]
		stem = cut(escaped, room-len(hash)) + hash
	}
	return folder + stem + "~", ext, len(stem) <= room
}

// VersionsOf returns the folder of a path's versions, or for "" that of all.
func VersionsOf(path string) string {
	if path == "" {
		return VersionsFolder
	}
	return VersionsFolder + "/" + cut(escaper.Replace(path), 200) + "~" + PathKey(path)[:16]
}

func splitExtension(base string) (stem, ext string) {
	if match := extension.FindStringSubmatch(base); match != nil {
		ext = match[1]
	}
	return strings.TrimSuffix(base, ext), ext
}

// cut returns at most limit bytes of text, in whole characters.
func cut(text string, limit int) string {
	return strings.ToValidUTF8(text[:max(0, min(len(text), limit))], "")
}

func label(path string, o *Object) string {
	if o.AsSent() {
		return stamp(o.Generation.Created) + "-" + generationTag(PathKey(path), *o.Generation)
	}
	written := cmp.Or(o.Modified, o.Edited)
	tag := PathKey(fmt.Sprintln(path, o.Size, o.ETag, stamp(written)))[:8]
	if o.Generation == nil {
		return stamp(written) + "-" + tag + "-foreign"
	}
	return stamp(written) + "-" + generationTag(PathKey(path), *o.Generation) + "-edited-" + tag
}

// generationTag tells apart the generations that two senders created at one time.
func generationTag(pathKey string, g chunk.Generation) string {
	return PathKey(pathKey + " " + stamp(g.Created) + " " + g.ID)[:8]
}

func stamp(t time.Time) string {
	if t = t.UTC(); t.Year() < 0 || t.Year() > 9999 { // a file's time can be set to anything
		t = time.Time{}
	}
	return t.Format(stampLayout)
}

// Keeps reports whether name is one under which a generation is kept, given the PathKey of that generation's path.
func Keeps(name, pathKey string, g chunk.Generation) bool {
	return strings.Contains(name, "Z-"+generationTag(pathKey, g))
}

// LooksKept reports whether a name has the form of a kept name, of any place.
func LooksKept(name string) bool { return anyLabel.MatchString(name) }

// ParseVersion returns what the name of a file among the versions says. Size and Kept are left to the caller.
func ParseVersion(name string) (Version, bool) {
	match := versionName.FindStringSubmatch(name)
	if match == nil || chunk.CheckPath(name[len(VersionsFolder)+1:]) != nil {
		return Version{}, false
	}
	return parseLabel(name, match[1], Place(slices.Index(placeWords, match[2])))
}

// BesidePrefix begins the name of every file that is kept beside path.
func BesidePrefix(path string) string {
	before, _, _ := besideName(path)
	return before
}

// ParseBeside is ParseVersion for a file that is kept beside path.
func ParseBeside(path, name string) (Version, bool) {
	before, after, _ := besideName(path)
	rest, begins := strings.CutPrefix(name, before)
	label, ends := strings.CutSuffix(rest, after)
	if !begins || !ends {
		return Version{}, false
	}
	return parseLabel(name, label, Beside)
}

func parseLabel(name, label string, place Place) (Version, bool) {
	match := wholeLabel.FindStringSubmatch(label)
	if match == nil || place < Beside {
		return Version{}, false
	}
	created, err := time.Parse(stampLayout, match[1])
	return Version{Name: name, Place: place, Created: created, Altered: strings.HasPrefix(match[2], "-edited"), Foreign: match[2] == "-foreign"}, err == nil
}
