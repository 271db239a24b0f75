package reason

import (
	"fmt"

	"chunkline/coordinator/api"
)

// What is said of a mirror's manifests and files.
const (
	Overtaken = "files of a later manifest have taken the place of some of its own"
	Removed   = api.ReasonRemoved
)

// NotRemoved is why a manifest is not applied if one of the files that it no longer lists cannot be removed.
func NotRemoved(path, why string) string { return fmt.Sprintf("%q cannot be removed: %s", path, why) }
