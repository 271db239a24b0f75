package plantest

import (
	"maps"
	"path"
	"slices"
	"strings"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
	"chunkline/source/roster"
)

// SetRoster stands for the sender's reading the roster. It may be called before Start, and holds for later planners.
func (s *Sender) SetRoster(r roster.Roster) {
	if s.roster = r; s.Planner != nil && !s.opts.DryRun {
		s.Planner.Roster(s.Now, r, s.TopicID)
		s.Settle()
	}
}

// Wrote says where Kafka has put one of a transfer's records.
func (t *Transfer) Wrote(partition int32, offset int64) {
	t.Entry.Span = t.Entry.Span.With(model.Extent{Partition: partition, First: offset, Last: offset})
}

// Follows says where the topic ended as a marker was sent.
func (t *Transfer) Follows(end *chunk.Position) { t.Entry.Folder = t.Entry.Folder.Until(end) }

// RecreateTopic stands for the sender's finding that its topic is a new one. The transfers under way are interrupted.
func (s *Sender) RecreateTopic(id string) {
	s.TopicID = id
	for name, e := range s.Journal {
		e.LeaveTopic()
		s.Journal[name] = e
	}
	if s.Planner == nil || s.opts.Once {
		return
	}
	for _, t := range slices.Clone(s.Sending) {
		s.Finish(t, ErrInterrupted)
	}
	if s.roster.Access != roster.Unknown {
		s.Planner.Roster(s.Now, s.roster, id)
	}
	s.Planner.Recheck(s.Now)
	s.Settle()
}

func (s *Sender) survey(marker model.File) {
	dir, _ := path.Split(marker.Path)
	own := s.Journal[marker.Path]
	s.Planner.Surveyed(s.Now, marker, &own, func(yield func(*Entry) bool) {
		for _, name := range slices.Sorted(maps.Keys(s.Journal)) {
			if e := s.Journal[name]; strings.HasPrefix(name, dir) && !yield(&e) {
				return
			}
		}
	})
}

// beginAgain is begin for a file that goes to some sites.
func (s *Sender) beginAgain(t *Transfer) {
	t.To, t.Asks, t.Entry.Base, t.Entry.Span = t.file.To, t.file.Asks, nil, nil
	if !t.Asks {
		t.Resend = t.Entry.NextResend(s.Now)
	}
	if t.file.Folder != nil {
		t.Entry.Folder = t.file.Folder
	}
	s.Sending = append(s.Sending, t)
}
