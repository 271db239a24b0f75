package config

import (
	"os"
	"strings"
)

// CheckStoredCommand says why a command line cannot be stored for the system to run later, or returns nil. Every
// user can read it there, and it runs without this process's variables, one of which may turn a protection on.
func CheckStoredCommand(args []string) error {
	for _, arg := range args {
		if name, _, _ := strings.Cut(arg, "="); secretFlag.MatchString(arg) {
			return Usagef("%s: every user can read a service's arguments; use %[1]s-file, or the --config file", name)
		}
	}
	for _, entry := range os.Environ() {
		key, value, _ := strings.Cut(entry, "=")
		if name := strings.ToUpper(key); strings.HasPrefix(name, envPrefix) && value != "" && !unrelatedVariable.MatchString(name) {
			return Usagef("%s is set, and a service does not get this prompt's variables: unset it, and give it as a flag or in the --config file", key)
		}
	}
	return nil
}
