package transfer

import (
	"bytes"
	"crypto/sha256"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
	"chunkline/source/internal/scan"
)

// A mirror's file that has the very content of one that its sites have goes as a copy of that, which takes no
// signature. So a file of any size can be renamed, or given another mode or time, without being sent again.

// minTwin is the size below which a file is shorter than the recipe for its copy.
const minTwin = 128

// Twins finds the files that a mirror's last manifest lists, by their content.
type Twins interface {
	HasSize(size int64) bool
	Twins(size int64, sum [sha256.Size]byte) (paths []string)
	// HasMoved reports whether a file that another has replaced is still in the tree.
	HasMoved(model.Version) bool
}

// findTwins reads a file if its size suggests that it has a twin, and notes the paths at which that may be. A file
// that has a signature at its own path is left to that, since it would be read twice whenever it is changed in place.
// It also notes whether the path's last file has been renamed, and so is about to be another's twin.
func (s *Session) findTwins(t *transfer, own *model.Entry) {
	if s.cfg.Twins == nil {
		return
	}
	size := t.file.Version.Size
	ownSize := own.State == model.Sent && own.FileVersion.Size == size
	t.vacated = own.State == model.Sent && own.Hashed && own.FileVersion.Inode != t.file.Version.Inode && s.cfg.Twins.HasMoved(own.FileVersion)
	if size < minTwin || ownSize && own.Hashed && !t.vacated || !ownSize && !s.cfg.Twins.HasSize(size) {
		return
	}
	reader, err := scan.Open(t.file)
	if err != nil {
		return // sending it reports that
	}
	defer reader.Close()
	if t.sum, err = reader.Sum(s.ctx); err == nil {
		t.twins = append([]string{t.file.Path}, s.cfg.Twins.Twins(size, [sha256.Size]byte(t.sum))...)
	}
}

// twin returns a generation that has the same content as t's file, or nil.
func (c chooser) twin(t *transfer, e *model.Entry) *model.Base {
	for _, path := range t.twins {
		other := c.Entry(path)
		if spared := other.Spared; spared != nil && bytes.Equal(spared.SHA256, t.sum) && spared.Secret != nil && chunk.Sealed(spared.ID) == c.sealed &&
			other.KeysID == e.KeysID && !other.Elsewhere && c.now.Sub(other.Created) < sparedFor {
			return &model.Base{Path: path, ID: spared.ID, Secret: spared.Secret, Created: spared.Created, Same: true}
		}
		if other.State == model.Sent && other.Lineage == e.Lineage && other.KeysID == e.KeysID && other.Secret != nil && !other.Superseded &&
			chunk.Sealed(other.ID) == c.sealed && other.Created.Before(e.Created) && bytes.Equal(other.SHA256, t.sum) {
			return &model.Base{Path: path, ID: other.ID, Secret: other.Secret, Created: other.Created, Same: true}
		}
	}
	return nil
}
