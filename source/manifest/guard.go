package manifest

import (
	"fmt"
	"strconv"
	"strings"
)

// fewFiles is how many files may be deleted by default, even if they are most of the tree.
const fewFiles = 10

// Limit is how much one manifest may delete. The zero value is the default rule.
type Limit struct {
	Given, Percent bool
	Most           int64
}

// ParseLimit reads a number of files, such as "100", or a share, such as "25%". For "" it returns the default.
func ParseLimit(text string) (Limit, error) {
	if text == "" {
		return Limit{}, nil
	}
	digits, percent := strings.CutSuffix(text, "%")
	most, err := strconv.ParseUint(digits, 10, 62)
	if err != nil || percent && most > 100 {
		return Limit{}, fmt.Errorf("%.32q is neither a number of files nor a share from 0%% to 100%%", text)
	}
	return Limit{Given: true, Percent: percent, Most: int64(most)}, nil
}

func (l Limit) String() string {
	switch {
	case !l.Given:
		return ""
	case l.Percent:
		return fmt.Sprint(l.Most, "%")
	}
	return fmt.Sprint(l.Most)
}

// Change is what a manifest would do to a tree. It counts files and links.
type Change struct {
	Before  int64 // that the tree has
	Deleted int64 // of those, and not under another name afterwards
	Listed  int64 // by the manifest
}

// Check says why the change must not be made, or returns nil.
func (l Limit) Check(c Change) error {
	before := max(c.Before, c.Deleted)
	var which string
	switch {
	case c.Deleted == 0:
		return nil
	case l.Given && (l.Percent && 100*c.Deleted > l.Most*before || !l.Percent && c.Deleted > l.Most):
		which = "more than --max-delete " + l.String() + " allows"
	case l.Given:
		return nil
	case c.Listed == 0 || c.Deleted == before:
		which = "everything"
	case 2*c.Deleted > before && c.Deleted > fewFiles:
		which = "more than half"
	default:
		return nil
	}
	return fmt.Errorf("the manifest would delete %d of %d files, which is %s, so nothing is deleted; if that is intended, send it with --max-delete %[1]d", c.Deleted, before, which)
}

// Content identifies a file's bytes well enough to tell that it has been renamed.
type Content struct {
	Size int64
	CRC  uint64
}

// Content returns that of a file or a link.
func (e *Entry) Content() Content {
	if e.Kind == Link {
		return LinkContent(e.Target)
	}
	return Content{e.Size, e.CRC}
}
