//go:build !unix

package dir

import (
	"errors"
	"os"
	"time"
)

func removeFolder(root *os.Root, name string) error { return root.Remove(name) }

func setLinkTime(*os.Root, string, time.Time) error { return errors.ErrUnsupported }
