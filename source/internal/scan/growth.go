package scan

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"

	"chunkline/source/internal/model"
)

// textSample is how much of a file's start must be free of zero bytes for it to count as text.
const textSample = 512

// CheckGrowth returns f with Extends set if it begins with the content that was last sent under its path's entry.
//
// That is presumed of a file that cannot be read as this version any more. The sender checks it again as it reads,
// and so cancels the generation, while the entry goes on saying what was sent.
func CheckGrowth(ctx context.Context, f model.File, e *model.Entry) model.File {
	sent := e.Whole()
	switch {
	case sent == nil, f.Extends == e.ID, e.Unchanged(f), f.Version.Size < sent.Size:
		return f
	case f.Version.Inode != e.FileVersion.Inode && f.Via == "":
		return f
	}
	same, text, err := fileBeginsWith(ctx, f, sent)
	if f.Text = same && text; same || err != nil {
		f.Extends = e.ID
	}
	return f
}

func fileBeginsWith(ctx context.Context, f model.File, content *model.Content) (same, text bool, err error) {
	r, err := Open(f)
	if err != nil {
		return false, false, err
	}
	defer r.Close()
	defer context.AfterFunc(ctx, func() { r.Close() })()
	if info, err := r.file.Stat(); err != nil || versionOf(info).Inode != f.Version.Inode {
		return false, false, model.ErrChanged
	}
	return beginsWith(r.file, content)
}

// beginsWith reports whether r begins with some content, and whether r looks like text. It fails with io.EOF if r is
// shorter than the content.
func beginsWith(r io.Reader, content *model.Content) (same, text bool, err error) {
	start, err := io.ReadAll(io.LimitReader(r, textSample))
	if err != nil {
		return false, false, err
	}
	hash := sha256.New()
	_, err = io.CopyN(hash, io.MultiReader(bytes.NewReader(start), r), content.Size)
	return err == nil && bytes.Equal(hash.Sum(nil), content.SHA256), bytes.IndexByte(start, 0) < 0, err
}
