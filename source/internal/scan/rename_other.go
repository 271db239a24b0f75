//go:build !linux && !windows

package scan

// renameNoReplace renames a file, or fails with fs.ErrExist if the new name is taken.
func renameNoReplace(from, to string) error { return renameByLink(from, to) }
