//go:build !linux

package scan

import (
	"runtime"

	"chunkline/source/internal/model"
)

// born returns when the file was created, in nanoseconds since 1970, or zero if that is unknown.
func born(f model.File) int64 {
	if runtime.GOOS == "windows" {
		return f.Version.Changed // which holds the creation time there
	}
	return 0
}
