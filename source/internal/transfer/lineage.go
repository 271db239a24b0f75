package transfer

import (
	"bytes"
	"hash"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
	"chunkline/source/internal/scan"
)

// checkGrowth finds which files have only grown since they were sent, and so keep their lineages.
func (s *Session) checkGrowth(files []model.File) {
	if s.cfg.Lineages == model.NoLineages {
		return
	}
	entries, err := s.cfg.Journal.GetAll(s.ctx, pathsOf(files))
	if err != nil {
		s.fail(err)
		return
	}
	for i := range files {
		files[i] = scan.CheckGrowth(s.ctx, files[i], &entries[i])
	}
}

// contradicts reports whether r, the next chunk to be added, shows that the file does not begin with earlier. It may
// have been truncated and written again since checkGrowth. Under its old lineage it would replace what was sent.
func (s *sums) contradicts(r *chunk.Record, earlier *model.Content) bool {
	if earlier == nil || earlier.Size <= s.crc.Size || earlier.Size > s.crc.Size+int64(len(r.Value)) {
		return false
	}
	start, err := s.sha.(hash.Cloner).Clone()
	if err != nil {
		return true
	}
	start.Write(r.Value[:earlier.Size-s.crc.Size])
	return !bytes.Equal(start.Sum(nil), earlier.SHA256)
}
