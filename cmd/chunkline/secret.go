package main

import (
	"os"
	"strings"
)

// secret returns a secret that is given as --NAME or, to keep it out of the
// process list, in the file --NAME-file. No error repeats it.
func secret(name, value, file string) (string, error) {
	if file == "" {
		return value, nil
	}
	if value != "" {
		return "", usagef("--%s: is given beside --%[1]s-file", name)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return "", usagef("--%s-file: %w", name, err)
	}
	// Editors add line ends, and some a byte-order mark.
	if value = strings.TrimRight(strings.TrimPrefix(string(data), "\uFEFF"), "\r\n"); value == "" {
		return "", usagef("--%s-file: %s is empty", name, file)
	}
	return value, nil
}
