//go:build !unix

package dir

import "io/fs"

// inode is not known here, so a sidecar goes by size and modification time alone.
func inode(fs.FileInfo) uint64 { return 0 }

func groupOf(fs.FileInfo) int { return 0 }
