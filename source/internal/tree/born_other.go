//go:build !linux

package tree

import "runtime"

// born returns when the file was created, in nanoseconds since 1970, or zero if that is unknown.
func (f File) born() int64 {
	if runtime.GOOS == "windows" {
		return f.Version.Changed // which holds the creation time there
	}
	return 0
}
