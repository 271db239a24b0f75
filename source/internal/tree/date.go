package tree

import (
	"path"
	"path/filepath"
	"strings"
	"time"
)

// datePlaceholders are what a prefix may hold, each with its layout for time.Format.
var datePlaceholders = [...]struct{ name, layout string }{{"{yyyy}", "2006"}, {"{mm}", "01"}, {"{dd}", "02"}, {"{hh}", "15"}}

// lastSecond ends the year 9999. Times are kept between 1970 and then, so that every date has the same length.
const lastSecond = 253402300799

// Date is the time under which a file is filed when the prefix has date placeholders. It names the file too,
// because it holds for that file only, and not for a later one of the same name.
type Date struct {
	Seconds int64  `json:"time"` // since 1970
	File    string `json:"file"` // the name by which the sender knows the file
	Inode   uint64 `json:"inode"`
	Born    int64  `json:"btime_ns,omitempty"` // tells apart files that reuse an inode; zero if it is unknown
}

// HasDate reports whether a prefix has date placeholders.
func HasDate(prefix string) bool {
	for _, p := range datePlaceholders {
		if strings.Contains(prefix, p.name) {
			return true
		}
	}
	return false
}

// ExpandDate replaces a prefix's date placeholders with a time in UTC.
func ExpandDate(prefix string, at time.Time) string {
	at = time.Unix(min(max(at.Unix(), 0), lastSecond), 0).UTC()
	for _, p := range datePlaceholders {
		prefix = strings.ReplaceAll(prefix, p.name, at.Format(p.layout))
	}
	return prefix
}

// Dated returns f with its date, and its path under a prefix that has date placeholders. It keeps the earlier date
// if that was given to this very file, and otherwise takes the modification time. key becomes Date.File.
//
// It reads no content, so it cannot tell that a file was rewritten. The date is final only once it is DateChecked.
func (f File) Dated(prefix, key string, earlier Date) File {
	f.Date = Date{Seconds: f.Version.Seconds, File: key, Inode: f.Version.Inode, Born: f.born()}
	if earlier.File == key && earlier.Inode == f.Date.Inode && (earlier.Born == f.Date.Born || earlier.Born == 0 || f.Date.Born == 0) {
		f.Date = earlier
	}
	name := f.Name
	if f.Root == "" {
		name = filepath.Base(name)
	}
	f.Path = path.Join(ExpandDate(prefix, time.Unix(f.Date.Seconds, 0)), name)
	return f
}

// FileAt returns the file that is sent under a path, without a Version or a Date. It reports whether the path is
// within the prefix, for any date.
func (t Tree) FileAt(sent string) (File, bool) {
	if t.Prefix == "" {
		f := t.File(sent)
		return f, f.Path == sent
	}
	const anyDigit = "\x00" // no valid prefix has this byte
	shape := t.Prefix + "/"
	for _, p := range datePlaceholders {
		shape = strings.ReplaceAll(shape, p.name, strings.Repeat(anyDigit, len(p.layout)))
	}
	if len(sent) <= len(shape) {
		return File{}, false
	}
	for i := range len(shape) {
		if isDigit := '0' <= sent[i] && sent[i] <= '9'; shape[i] != sent[i] && (shape[i] != anyDigit[0] || !isDigit) {
			return File{}, false
		}
	}
	return File{Root: t.Root, Name: sent[len(shape):], Path: sent}, path.Clean(sent) == sent
}
