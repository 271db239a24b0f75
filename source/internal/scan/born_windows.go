package scan

import (
	"os"

	"chunkline/source/internal/model"
)

// born returns when the file was created, in nanoseconds since 1970, or zero if that is unknown.
func born(f model.File) int64 {
	info, err := os.Stat(f.Readable())
	if err != nil {
		return 0
	}
	created, _ := identity(info)
	return created
}
