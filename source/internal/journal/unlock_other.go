//go:build !unix || aix || solaris

package journal

import "os"

// unlock has nothing to do where closing the file drops bbolt's lock.
func unlock(*os.File) error { return nil }
