package mirror

import (
	"slices"
	"testing"

	"chunkline/source/manifest"
	"chunkline/storage"
)

type claims struct {
	storage.Shape
	paths []string
}

func (c *claims) Sync() error { return nil }

func (c *claims) Claim(path string) error {
	c.paths = append(c.paths, path)
	return nil
}

// The next manifest may list neither, and they must then go too.
func TestListedNamesAboveARemovedFileAreClaimed(t *testing.T) {
	shape := &claims{}
	c := &comparison{header: manifest.Header{Prefix: "app"}, shape: shape}
	c.table.add(manifest.Root, slot{kind: manifest.Directory})
	c.table.add("d", slot{kind: manifest.Directory})
	c.table.add("d/y", slot{kind: manifest.File})
	c.table.seal()
	if err := c.claimFolders([]string{"app/d/y/z"}); err != nil || !slices.Equal(shape.paths, []string{"app/d/y", "app/d"}) {
		t.Errorf("it claims %q (%v)", shape.paths, err)
	}
}
