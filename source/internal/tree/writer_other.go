//go:build !linux

package tree

import "os"

// hasWriter always returns false, since only Linux can tell.
func hasWriter(*os.File) (bool, error) { return false, nil }
