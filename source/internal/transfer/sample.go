package transfer

import (
	"cmp"
	"regexp"
	"slices"

	"chunkline/source/chunk"
	"chunkline/source/internal/match"
	"chunkline/source/internal/model"
	"chunkline/source/internal/scan"
)

const (
	// minRelated is the size below which a file neither has a base at another path, nor is one.
	minRelated = 64 << 10
	// maxHeirs is how many of its neighbours are read to learn whether a file's old content has moved to one.
	maxHeirs = 3
)

var numbers = regexp.MustCompile(`\d+`)

// sample is a file, with what is known of it before it is sent.
type sample struct {
	file model.File
	model.Likeness
}

func likeness(path string, s *match.Sketcher) model.Likeness {
	return model.Likeness{Sketch: s.Sketch(), Pattern: chunk.Checksum([]byte(numbers.ReplaceAllString(path, "0")))}
}

// sampler reads what it takes to choose the bases of a batch. That is done before the journal is locked.
type sampler struct {
	neighbours scan.Neighbours
	known      map[string]sample // by local name
	buffer     []byte
}

// sampleAll gives each transfer its file's sample, and those of the files that may have its path's old content.
func (s *Session) sampleAll(transfers []*transfer, paths []string) {
	if !s.cfg.Delta {
		return
	}
	entries, err := s.cfg.Journal.GetAll(s.ctx, paths)
	if err != nil {
		s.fail(err)
		return
	}
	sampler := sampler{known: map[string]sample{}}
	for i, t := range transfers {
		if t.file.Name == model.ManifestName { // it is like no other file
			continue
		}
		t.sample = sampler.sample(t.file)
		s.findTwins(t, &entries[i])
		for _, heir := range sampler.heirs(t.file, &entries[i]) {
			t.heirs = append(t.heirs, sampler.sample(heir))
		}
	}
}

// sample leaves the likeness empty if the file cannot be read, which sending it will report.
func (s *sampler) sample(f model.File) sample {
	if known, ok := s.known[f.Readable()]; ok && known.file.Version == f.Version && known.file.Path == f.Path {
		return known
	}
	if f.Version.Size < minRelated {
		return sample{file: f}
	}
	reader, err := scan.Open(f)
	if err != nil {
		return sample{file: f}
	}
	defer reader.Close()
	var sketcher match.Sketcher
	for at, length := range match.Windows(f.Version.Size) {
		s.buffer = slices.Grow(s.buffer[:0], int(length))[:length]
		if reader.Fill(s.buffer, at) != nil {
			return sample{file: f}
		}
		sketcher.Add(at, s.buffer)
	}
	s.known[f.Readable()] = sample{f, likeness(f.Path, &sketcher)}
	return s.known[f.Readable()]
}

// heirs returns the neighbours of f that are most likely to be its last sent version, renamed or copied. They may be
// sent long after f, or in another queue, so it cannot be left to them to say that they need that version.
func (s *sampler) heirs(f model.File, sent *model.Entry) []model.File {
	old := sent.FileVersion
	if !sent.Hashed || old.Size < minRelated || old == f.Version {
		return nil
	}
	distance := func(other model.File) int64 {
		if other.Version.Inode == old.Inode && old.Inode != 0 {
			return -1
		}
		return max(other.Version.Size-old.Size, old.Size-other.Version.Size)
	}
	found := slices.DeleteFunc(s.neighbours.Of(f), func(other model.File) bool {
		return other.Version.Size < minRelated || other.Version.Changed < old.Changed
	})
	slices.SortStableFunc(found, func(a, b model.File) int { return cmp.Compare(distance(a), distance(b)) })
	return found[:min(len(found), maxHeirs)]
}
