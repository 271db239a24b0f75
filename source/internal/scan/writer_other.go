//go:build !linux && !windows

package scan

import (
	"errors"
	"os"
	"runtime"
)

func hasWriter(*os.File) (bool, error) {
	return false, errors.New(runtime.GOOS + " does not show a file's writers")
}
