//go:build !windows

package receiver

import (
	"fmt"
	"os"
)

// makePrivate lets only its owner into a folder. Some file systems accept a mode and ignore it.
func makePrivate(folder string) error {
	if err := os.Chmod(folder, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(folder)
	if err == nil && info.Mode().Perm() != 0o700 {
		return fmt.Errorf("the file system cannot keep other users out of %s", folder)
	}
	return err
}
