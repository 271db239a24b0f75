package mirror

import (
	"testing"

	"chunkline/coordinator/api/wire"
	"chunkline/source/manifest"
)

// One file is to be deleted and one is listed, so the manifest does not delete everything.
func TestGuardCountsTheFilesThatStay(t *testing.T) {
	for name, site := range map[string]struct {
		baseline *wire.Baseline
		lacks    int64
	}{
		"a new site, to which the listed file is on its way": {&wire.Baseline{}, 1},
		"a site at which an old record has brought one back": {&wire.Baseline{Created: 1, Files: 1}, 0},
	} {
		c := &comparison{task: &wire.Task{Compare: &wire.Compare{}}, result: &wire.Compared{Lacks: site.lacks}, baseline: site.baseline, listed: 1}
		c.table.add("stays", slot{kind: manifest.File, taken: true, old: site.baseline.Created != 0})
		c.deletions = []manifest.Content{{Size: 1}}
		if err := c.guard(); err != nil || !c.result.Passed {
			t.Errorf("%s: %v", name, err)
		}
	}
}
