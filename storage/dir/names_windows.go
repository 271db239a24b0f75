package dir

import (
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/windows"
)

// systemRefusals are the further errors that concern one path alone.
var systemRefusals = []error{
	windows.ERROR_INVALID_NAME, windows.ERROR_BAD_PATHNAME, windows.ERROR_FILENAME_EXCED_RANGE, windows.ERROR_DIRECTORY,
	windows.ERROR_FILE_TOO_LARGE, windows.ERROR_FILE_SYSTEM_LIMITATION, windows.ERROR_CANNOT_MAKE,
	windows.ERROR_NOT_SAME_DEVICE, windows.ERROR_TOO_MANY_LINKS, windows.ERROR_PRIVILEGE_NOT_HELD,
}

// systemOutages are the further errors of a drive or a share that is away.
var systemOutages = []error{
	windows.ERROR_NOT_READY, windows.ERROR_IO_DEVICE, windows.ERROR_DEV_NOT_EXIST, windows.ERROR_BAD_NETPATH,
	windows.ERROR_NETNAME_DELETED, windows.ERROR_UNEXP_NET_ERR, windows.ERROR_SEM_TIMEOUT, windows.ERROR_NETWORK_UNREACHABLE,
}

// checkStorable refuses a path that Windows would reject, or take for something else: a colon for a stream of another
// file, a backslash for a folder, "a." for "a", and CON for the console.
func checkStorable(name string) error {
	for segment := range strings.SplitSeq(name, "/") {
		forbidden := strings.IndexFunc(segment, func(r rune) bool { return r < ' ' || strings.ContainsRune(`<>:"\|?*`, r) })
		switch {
		case forbidden >= 0:
			return fmt.Errorf("cannot be stored on Windows, where no name may contain %q", segment[forbidden])
		case strings.TrimRight(segment, ". ") != segment:
			return fmt.Errorf("cannot be stored on Windows, where no name may end in a dot or a space, as %q does", segment)
		case !filepath.IsLocal(segment):
			return fmt.Errorf("cannot be stored on Windows, where %q is the name of a device", segment)
		}
	}
	return nil
}
