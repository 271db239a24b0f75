package scan

import (
	"context"
	"path"
	"path/filepath"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
)

// datePlaceholders are what a prefix may hold, each with its layout for time.Format.
var datePlaceholders = [...]struct{ name, layout string }{{"{yyyy}", "2006"}, {"{mm}", "01"}, {"{dd}", "02"}, {"{hh}", "15"}}

// lastSecond ends the year 9999. Times are kept between 1970 and then, so that every date has the same length.
const lastSecond = 253402300799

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
func Dated(f model.File, prefix, key string, earlier model.Date) model.File {
	f.Date = model.Date{Seconds: f.Version.Seconds, File: key, Inode: f.Version.Inode, Born: born(f)}
	same := earlier.Inode == f.Date.Inode && (earlier.Born == f.Date.Born || earlier.Born == 0 || f.Date.Born == 0)
	if earlier.File == key && (same || f.Via != "") { // a rotated log may be read from a copy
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
func (t Tree) FileAt(sent string) (model.File, bool) {
	if chunk.IsManifest(sent) {
		f := t.File(model.ManifestName)
		return f, f.Path == sent
	}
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
		return model.File{}, false
	}
	for i := range len(shape) {
		if isDigit := '0' <= sent[i] && sent[i] <= '9'; shape[i] != sent[i] && (shape[i] != anyDigit[0] || !isDigit) {
			return model.File{}, false
		}
	}
	return model.File{Root: t.Root, Name: sent[len(shape):], Path: sent}, path.Clean(sent) == sent
}

// CheckDate settles the date that Dated gave to f. A file keeps an earlier date only while it merely grows, so that
// each night's dump to one name is filed under its own night. Otherwise it takes its modification time. get returns a
// path's entry.
func CheckDate(ctx context.Context, f model.File, prefix string, get func(context.Context, string) (model.Entry, error)) (model.File, error) {
	if f.Date.File == "" || f.DateChecked {
		return f, nil
	}
	f.DateChecked = true
	own := Dated(f, prefix, f.Date.File, model.Date{})
	if own.Path == f.Path {
		return f, nil
	}
	e, err := get(ctx, f.Path)
	if err != nil || e.Date == f.Date && e.Unchanged(f) {
		return f, err
	}
	// Every file begins with nothing, and the same bytes written anew are another night's dump.
	sent := e.Whole()
	touched := f.Via == "" && !f.Version.ModTime().Equal(e.FileVersion.ModTime())
	if e.Date != f.Date || sent == nil || sent.Size == 0 || f.Version.Size == sent.Size && touched {
		return own, nil
	}
	if f = CheckGrowth(ctx, f, &e); f.Extends == e.ID {
		return f, context.Cause(ctx)
	}
	return own, nil
}
