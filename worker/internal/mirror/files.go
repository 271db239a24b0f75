package mirror

import (
	"slices"

	"golang.org/x/sync/errgroup"

	"chunkline/coordinator/api/wire"
	"chunkline/source/manifest"
	"chunkline/storage"
)

// statBatch is how many stats are gathered, so that they can overlap.
const statBatch = 256

// statter stats paths a batch at a time, and passes on the results in order.
type statter struct {
	*comparison
	paths []string
	then  []func(*storage.Object) error
}

// stat calls then, now or later, with what is at a path. That is nil also for a file that the store will not show.
func (s *statter) stat(path string, then func(*storage.Object) error) error {
	if s.paths, s.then = append(s.paths, path), append(s.then, then); len(s.paths) < statBatch {
		return nil
	}
	return s.flush()
}

func (s *statter) flush() error {
	objects := make([]*storage.Object, len(s.paths))
	var running errgroup.Group
	running.SetLimit(max(1, s.Overlap))
	for i, path := range s.paths {
		one := func() error {
			err := s.Retry(s.ctx, func() (err error) {
				objects[i], err = s.Dest.Stat(s.ctx, path)
				return err
			})
			if storage.KindOf(err) == storage.Refused && !storage.Denied(err) {
				return nil
			} else if storage.Denied(err) && s.shape != nil { // it is another user's
				return nil
			}
			return err
		}
		if s.Overlap > 1 {
			running.Go(one)
		} else if err := one(); err != nil {
			return err
		}
	}
	err := running.Wait()
	for i := 0; err == nil && i < len(objects); i++ {
		err = s.then[i](objects[i])
	}
	s.paths, s.then = s.paths[:0], s.then[:0]
	return err
}

// checkFiles finds the listed files that are missing or altered.
func (c *comparison) checkFiles() (err error) {
	absentFiles, doubtful := 0, 0
	for _, s := range c.table.slots {
		if s.taken && (s.kind == manifest.File || s.kind == manifest.Link && c.shape != nil) {
			c.listed++
		}
		if s.taken && s.kind == manifest.File && s.state == absent {
			absentFiles++
		} else if s.taken && s.kind == manifest.File && s.state != unchanged {
			doubtful++
		}
	}
	// While files are still arriving, each comparison would otherwise look at all that have come.
	thorough := absentFiles == 0 || c.task.Compare.Settled && absentFiles < maxWanted
	if absentFiles > 0 && !c.task.Compare.Settled {
		c.result.Lacks = int64(absentFiles)
	} else if absentFiles+doubtful > 0 {
		err = c.lookAtFiles(thorough)
	}
	if err == nil && c.result.Lacks > 0 && c.task.Compare.ListEnds {
		c.result.Ends, err = c.Ends(c.ctx)
	}
	return err
}

func (c *comparison) lookAtFiles(thorough bool) error {
	files := &statter{comparison: c}
	if err := c.eachEntry(nil, func(number int64, e *manifest.Entry) error {
		if e.Kind != manifest.File {
			return nil
		}
		switch s := c.table.find(e.Name); {
		case s == nil:
			return errLost // it has changed since it was loaded
		case !s.taken || s.state == unchanged:
		case s.state == absent:
			c.noteLack(number, c.header.Path(e.Name))
		case thorough:
			listed := *e
			return files.stat(c.header.Path(e.Name), func(o *storage.Object) error { return c.checkFile(number, &listed, s, o) })
		}
		return nil
	}); err != nil {
		return err
	}
	return files.flush()
}

func (c *comparison) checkFile(number int64, e *manifest.Entry, s *slot, o *storage.Object) error {
	switch {
	case c.isOwn(o) && c.isLater(o):
		c.overtaken = true
	case !c.isOwn(o) || o.Altered || o.Generation.ID != e.ID || o.Size != e.Size || o.CRC != nil && *o.CRC != e.CRC:
		c.noteLack(number, c.header.Path(e.Name))
	case c.shape != nil && (s.state == different || s.old):
		return c.shape.Adjust(entryOf(&c.header, e), e.Mode == manifest.NoMode)
	}
	return nil
}

func (c *comparison) noteLack(number int64, path string) {
	r := c.result
	r.Lacks++
	if _, coming := slices.BinarySearch(c.task.Compare.Coming, path); c.task.Compare.Settled && !coming && c.wanted < maxWanted && len(r.Wanted) < 2*maxWantedRuns {
		r.Wanted, c.wanted = wire.Ranges(r.Wanted).With(number, number+1), c.wanted+1
	}
}
