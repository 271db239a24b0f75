package mirror

import "chunkline/source/manifest"

// guard refuses a manifest that would delete too much. The site applies it, since it alone knows what it has: the sender
// may have lost its journal. Once a manifest has passed, what is left of its deletions is not judged again.
func (c *comparison) guard() error {
	if c.task.Compare.Passed {
		return nil
	}
	change := manifest.Change{Before: c.baseline.Files + c.recent, Deleted: int64(len(c.deletions)), Listed: c.listed}
	// Old records may have brought back files that the baseline does not count.
	change.Before = max(change.Before, change.Deleted+c.countOld())
	if c.baseline.Created == 0 { // nothing tells which of the listed files are new, and those that are lacking may be on their way
		change.Before = change.Deleted + c.listed
	}
	if c.header.MaxDelete.Check(change) != nil {
		renamed, err := c.countRenamed()
		if err != nil {
			return err
		}
		change.Deleted -= renamed
	}
	if err := c.header.MaxDelete.Check(change); err != nil {
		return refusal{err}
	}
	c.result.Passed = true
	return nil
}

// countOld counts the listed files that the baseline's manifest lists too.
func (c *comparison) countOld() (files int64) {
	for _, s := range c.table.slots {
		if s.taken && s.kind == manifest.File && s.old {
			files++
		}
	}
	return files
}

// countRenamed pairs the deletions with new entries of the same content.
func (c *comparison) countRenamed() (renamed int64, _ error) {
	unpaired := map[manifest.Content]int32{}
	for _, content := range c.deletions {
		unpaired[content]++
	}
	err := c.eachEntry(nil, func(_ int64, e *manifest.Entry) error {
		s := c.table.find(e.Name)
		isNew := s != nil && s.taken && (e.Kind == manifest.File && !s.old || e.Kind == manifest.Link && s.state != similar && s.state != unchanged)
		if !isNew {
			return nil
		}
		for _, content := range []manifest.Content{e.Content(), {Size: e.Content().Size}} { // some stores tell no CRC
			if unpaired[content] > 0 {
				unpaired[content]--
				renamed++
				break
			}
		}
		return nil
	})
	return renamed, err
}
