package plan

import (
	"iter"
	"log/slog"
	"maps"
	"slices"

	"chunkline/source/internal/model"
)

// Runs that share a journal are one sender to the sites, though each may have other files. So a run's heartbeat must
// also count what the others owe, or it would close a gap in which their files lie.

// Audit takes the journal's entries at the end of a run, before LastBeat. It reads them only while a site may be owed
// something for its latest gap. exists reports whether the file of a local name is still there. Audit returns what the
// journal is to remember of the roster, or nil if that has not changed.
func (p *Planner) Audit(journal iter.Seq[*model.Entry], exists func(local string) bool) *model.Sites {
	open := slices.DeleteFunc(slices.Clone(p.sites), func(s *site) bool {
		return s.Checkpoint == p.known.Repaid[s.Site] || s.late || !p.reaches(s)
	})
	if len(open) == 0 || !p.opts.Once || p.opts.Skip == SkipNothing || !p.repays || !p.compared() {
		return nil
	}
	counted := map[string]*file{}
	for _, f := range p.files {
		counted[f.job.file.Path] = f
	}
	for e := range journal {
		if e.State != model.Sent || e.Local == "" {
			continue
		}
		for _, s := range open {
			if counted[e.Path].debt(s) != nil || !isOwed(e, s, p.need(e, s)) || !exists(e.Local) {
				continue
			}
			if s.owedOutside++; s.owedOutside == 1 {
				p.log(slog.LevelWarn, "a site lacks files that other runs have sent; `send --changed` sends it those that it is given", "site", s.Group, "first", e.Local)
			}
		}
	}
	open = slices.DeleteFunc(open, func(s *site) bool { return s.lacks+s.owedOutside > 0 })
	if len(open) == 0 {
		return nil
	}
	known := p.known
	known.Repaid = map[string]string{}
	maps.Copy(known.Repaid, p.known.Repaid)
	for _, s := range open {
		known.Repaid[s.Site] = s.Checkpoint
	}
	return &known
}
