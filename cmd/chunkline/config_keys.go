package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/alecthomas/kong"
)

// flagsOf returns the settings that a command inherits, has, or has below it.
func flagsOf(command *kong.Node) (flags []*kong.Flag) {
	for _, node := range append(command.Leaves(false), command) {
		flags = append(flags, slices.Concat(node.AllFlags(false)...)...)
	}
	return slices.DeleteFunc(flags, func(flag *kong.Flag) bool { return flag.Name == "help" || flag.Name == configFlag })
}

func flagNames(command *kong.Node) (names []string) {
	for _, flag := range flagsOf(command) {
		names = append(names, flag.Name)
	}
	return names
}

// keysOf returns the keys that a section of the file may have.
func keysOf(section *kong.Node) []string {
	keys := flagNames(section)
	for _, child := range section.Children {
		keys = append(keys, child.Name)
	}
	return keys
}

// quoteKey repeats a key only if it resembles a known one or is made of plain
// words. Any other may be a secret that a slip has run together with its key.
func quoteKey(key, name string, section *kong.Node) string {
	for section.Parent != nil {
		section = section.Parent
	}
	resembles := !strings.ContainsAny(name, ":= ") && levenshtein.ComputeDistance(name, nearest(name, keysOf(section))) <= 3
	if !resembles && (!plainWords.MatchString(key) || secretWord.MatchString(key)) {
		return ""
	}
	return fmt.Sprintf(" %q", key)
}

var (
	plainWords = regexp.MustCompile(`^[a-z]{1,15}([._-][a-z]{1,15})*$`)
	secretWord = regexp.MustCompile(`(password|secret|token).`)
)
