package journal

import (
	"cmp"
	"context"

	"chunkline/source/internal/tree"
)

// Content identifies the bytes of a file.
type Content struct {
	Size   int64  `json:"size"`
	SHA256 []byte `json:"sha256"`
}

// SentUnder returns the last content that went in full under a date, or nil if the entry knows of none.
func (e *Entry) SentUnder(date tree.Date) *Content {
	switch {
	case date.File == "" || date != e.Date:
		return nil
	case e.SHA256 == nil:
		return e.Earlier
	}
	return &Content{e.FileVersion.Size, e.SHA256}
}

// CheckDate settles the date that tree.File.Dated gave to f. A file keeps an earlier date only while it merely
// grows, since anything else would replace what is filed there. Otherwise it takes its modification time. get
// returns a path's entry.
func CheckDate(ctx context.Context, f tree.File, prefix string, get func(context.Context, string) (Entry, error)) (tree.File, error) {
	if f.Date.File == "" || f.DateChecked {
		return f, nil
	}
	f.DateChecked = true
	own := f.Dated(prefix, f.Date.File, tree.Date{})
	if own.Path == f.Path {
		return f, nil
	}
	e, err := get(ctx, f.Path)
	if err != nil || e.continuedBy(ctx, f) || ctx.Err() != nil {
		return f, cmp.Or(err, context.Cause(ctx))
	}
	return own, nil
}

// continuedBy reports whether f is what was sent under its date, or that with bytes appended.
func (e *Entry) continuedBy(ctx context.Context, f tree.File) bool {
	switch sent := e.SentUnder(f.Date); {
	case e.Date == f.Date && e.FileVersion == f.Version && e.State != Cancelled:
		return true
	case sent == nil || sent.Size == 0: // every file begins with nothing
		return false
	case f.Version.Size > sent.Size, f.Version.Size == sent.Size && f.Version.ModTime().Equal(e.FileVersion.ModTime()):
		return f.BeginsWith(ctx, sent.Size, sent.SHA256)
	}
	// This includes the same bytes written anew, as by the nightly dump of a database that has not changed.
	return false
}
