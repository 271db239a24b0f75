package filter

import (
	"testing"

	"chunkline/source/chunk"
)

func TestAManifestIsTakenIfAnyOfItsFilesMayBe(t *testing.T) {
	for _, c := range []struct {
		filter Filter
		taken  bool
	}{
		{Filter{Exclude: Globs{".*", "*.tmp"}}, true},
		{Filter{Include: Globs{"*.conf"}}, true},
		{Filter{Include: Globs{"/apps/"}}, true},
		{Filter{Include: Globs{"apps/web/bin/*"}}, true},
		{Filter{Include: Globs{"a*/*/etc/"}}, true},
		{Filter{Include: Globs{"apps/website/**", "docs/**"}}, false},
		{Filter{Exclude: Globs{"apps/"}}, false},
		{Filter{Exclude: Globs{"web"}}, false},
	} {
		if got := c.filter.Admits(chunk.ManifestPath("apps/web")); got != c.taken {
			t.Errorf("%+v: got %t", c.filter, got)
		}
	}
}
