package chunk

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Limits of the format.
const (
	MaxFileSize  = 5 << 40
	MaxChunkSize = 64 << 20
	MaxPath      = 1024 // bytes, the destination's prefix included
)

const (
	maxSegment  = 255
	maxID       = 64
	maxSource   = 255
	maxTopic    = 249
	maxMetadata = 1024
	maxReason   = 512
	maxMode     = 0o7777
)

// Reserved is the name at the top of a destination that chunkline keeps for itself.
const Reserved = ".chunkline"

// CheckRecordPath says why a record cannot have the path, or returns nil. Beyond CheckPath, it
// refuses a path that Windows or a store such as SeaweedFS would resolve to another folder, since
// a signer could leave its prefix that way. Those take a backslash for a slash. Windows also drops
// spaces after a name, and takes what follows a colon for a stream of that name.
func CheckRecordPath(path string) error {
	if err := CheckPath(path); err != nil {
		return err
	}
	slashed := strings.ReplaceAll(path, `\`, "/")
	switch {
	case IsManifest(path): // whose prefix has passed this check
		return nil
	case slashed[0] == '/':
		return errors.New("begins with a backslash, which makes it absolute on Windows")
	case strings.HasPrefix(slashed, Reserved+"/"):
		return fmt.Errorf("is under the reserved name %s", Reserved)
	}
	for segment := range strings.SplitSeq(slashed, "/") {
		name, _, _ := strings.Cut(segment, ":")
		if name = strings.Trim(name, " "); name == "." || name == ".." {
			return fmt.Errorf("has a segment that Windows or a store would take for %q", name)
		}
	}
	return nil
}

// CheckPath says why path cannot name a file, or returns nil. Stored state is checked with
// it, so it must accept every path that it ever has. For a new record, use CheckRecordPath.
func CheckPath(path string) error {
	if err := checkName(path, MaxPath); err != nil {
		return err
	}
	switch {
	case path == "":
		return errors.New("is empty")
	case path[0] == '/':
		return errors.New("is absolute")
	case path == Reserved || strings.HasPrefix(path, Reserved+"/") && !IsManifest(path):
		return fmt.Errorf("is under the reserved name %s", Reserved)
	}
	for segment := range strings.SplitSeq(path, "/") {
		switch {
		case segment == "":
			return errors.New("has an empty segment")
		case segment == "." || segment == "..":
			return fmt.Errorf("has a %q segment", segment)
		case len(segment) > maxSegment:
			return fmt.Errorf("has a segment of %d bytes; the limit is %d", len(segment), maxSegment)
		}
	}
	return nil
}

// CheckSource says why name cannot name a sender, or returns nil.
func CheckSource(name string) error { return checkName(name, maxSource) }

// Check says why the metadata cannot be sent, or returns nil.
func (m Metadata) Check() error {
	size := 0
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if name == "" || strings.Trim(name, lower+digits+"-") != "" {
			return fmt.Errorf("the name %q is not made of a-z, 0-9 and -", Shorten(name, 64))
		}
		if !utf8.ValidString(m[name]) {
			return fmt.Errorf("the value of %q is not valid UTF-8", Shorten(name, 64))
		}
		size += len(name) + len(m[name])
	}
	if size > maxMetadata {
		return fmt.Errorf("names and values take %d bytes; the limit is %d", size, maxMetadata)
	}
	return nil
}

// Shorten returns text as valid UTF-8 of at most limit bytes, marking a cut
// with an ellipsis.
func Shorten(text string, limit int) string {
	const ellipsis = "…"
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:max(0, limit-len(ellipsis))], "") + ellipsis
}

const (
	lower  = "abcdefghijklmnopqrstuvwxyz"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits = "0123456789"
)

func checkName(name string, limit int) error {
	switch {
	case len(name) > limit:
		return fmt.Errorf("is %d bytes long; the limit is %d", len(name), limit)
	case !utf8.ValidString(name):
		return errors.New("is not valid UTF-8")
	case strings.ContainsFunc(name, unicode.IsControl):
		return errors.New("has a control character")
	}
	return nil
}

func checkID(id string) error {
	if id == "" || len(id) > maxID || strings.Trim(id, lower+upper+digits+"_-") != "" {
		return fmt.Errorf("is not 1 to %d of A-Z, a-z, 0-9, _ and -", maxID)
	}
	return nil
}

func checkTopic(topic string) error {
	if len(topic) > maxTopic || strings.Trim(topic, lower+upper+digits+"._-") != "" {
		return errors.New("is not a topic's name")
	}
	return nil
}

// fitsRFC3339 reports whether t can be written in RFC 3339 as UTC.
func fitsRFC3339(t time.Time) bool {
	year := t.UTC().Year()
	return year >= 1 && year <= 9999
}
