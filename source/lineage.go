package source

import (
	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/scan"
)

// lineages says which files the pipelines are to keep when another takes their path. Those are the ones whose
// source may be gone by then.
func (c *Config) lineages(opts plan.Options) model.Lineages {
	rule := model.NoLineages
	switch {
	case c.Mirror: // whose files all have its id
	case opts.Remove || scan.HasDate(c.Prefix):
		rule = model.LineagePerFile
	case opts.MaxWait > 0:
		rule = model.LineagePerLog
	}
	if c.Replace && rule != model.NoLineages {
		return model.LineagePerPath
	}
	return rule
}
