//go:build !windows

package dir

// These are further errors that concern one path alone, and further ones of a file system that is away.
var systemRefusals, systemOutages []error

// checkStorable leaves it to the file system to reject a name.
func checkStorable(string) error { return nil }
