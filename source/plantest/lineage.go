package plantest

import (
	"bytes"

	"chunkline/source/internal/model"
)

// The values of Options.Lineages, which are those of --after or a dated prefix, of --max-wait, and of --replace.
// Options.Remove implies the first, unless another is set.
const (
	LineagePerFile = model.LineagePerFile
	LineagePerLog  = model.LineagePerLog
	LineagePerPath = model.LineagePerPath
)

// checkGrowth does what package scan does to a file before it gets a generation.
func checkGrowth(f model.File, content []byte, e *Entry) model.File {
	if sent := e.Whole(); sent != nil && int64(len(content)) >= sent.Size && bytes.Equal(sum(content[:sent.Size]), sent.SHA256) {
		f.Extends, f.Text = e.ID, !bytes.Contains(content, []byte{0})
	}
	return f
}
