package wire

import (
	"fmt"
	"regexp"
)

var executorName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// CheckExecutor says why a name cannot be an executor's, or returns nil.
func CheckExecutor(name string) error {
	if !executorName.MatchString(name) || name == "none" { // which stands for an empty list
		return fmt.Errorf("%q cannot name an executor: use up to 64 letters, digits, dots, dashes and underscores, other than none", name)
	}
	return nil
}
