package main

import (
	"fmt"
	"os"
	"regexp"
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

var secretFlag = regexp.MustCompile(`^--[a-z-]*(password|secret|token)(=|$)`)

// withoutSecrets replaces an error of the parser that may quote a secret: one
// that begins with a dash, or the rest of one that the shell split.
func withoutSecrets(err error, args []string) error {
	for i, arg := range args[:max(len(args)-1, 0)] {
		if !secretFlag.MatchString(arg) {
			continue
		}
		name, _, joined := strings.Cut(arg, "=")
		if !joined && strings.HasPrefix(args[i+1], "-") || strings.HasPrefix(err.Error(), "unexpected argument") {
			return fmt.Errorf("an argument is out of place, and may be part of a secret; write %s='VALUE', or use %[1]s-file", name)
		}
	}
	return err
}
