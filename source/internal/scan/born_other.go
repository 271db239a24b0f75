//go:build !linux && !windows

package scan

import "chunkline/source/internal/model"

// born returns zero, since it is unknown here when a file was created.
func born(model.File) int64 { return 0 }
