//go:build !linux

package tree

import "os"

// hasWriter finds none, since only Linux tells.
func hasWriter(*os.File) (bool, error) { return false, nil }
