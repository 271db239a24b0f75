package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"
)

// configFile is the settings of a --config file. Those at its top are for every
// command that has the flag; those under a command's name are for that command.
type configFile struct {
	name     string
	settings map[configKey]setting
}

type configKey struct {
	section *kong.Node
	flag    string
}

// readConfig checks every key against app, whichever command is running.
func readConfig(name string, app *kong.Node) (*configFile, error) {
	file := &configFile{name: name, settings: map[configKey]setting{}}
	if name == "" {
		return file, nil
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return file, nil
		} else if err != nil {
			// The only errors of the parser that quote the file, which may hold secrets.
			if strings.Contains(err.Error(), "anchor '") {
				err = errors.New("yaml: an alias has no anchor; put quotes around a value that starts with *")
			}
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if err := file.readSection(document.Content[0], app); err != nil {
			return nil, err
		}
	}
}

// find returns the setting that is nearest to command.
func (f *configFile) find(command *kong.Node, flag string) (setting, bool) {
	for section := command; section != nil; section = section.Parent {
		if s, ok := f.settings[configKey{section, flag}]; ok {
			return s, len(s.values) > 0
		}
		if section.Name != "doctor" {
			continue
		}
		// The doctor checks a worker's settings.
		for _, sibling := range section.Parent.Children {
			if s, ok := f.settings[configKey{sibling, flag}]; ok && sibling.Name == "worker" {
				return s, len(s.values) > 0
			}
		}
	}
	return setting{}, false
}

func (f *configFile) readSection(node *yaml.Node, section *kong.Node) error {
	if node.Kind != yaml.MappingNode && !isNull(node) {
		return fmt.Errorf("%s: expected settings of the form name: value", f.at(node))
	}
	flags := flagNames(section)
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], dealias(pair[1])
		name := strings.ReplaceAll(strings.ToLower(key.Value), "_", "-")
		command := slices.IndexFunc(section.Children, func(child *kong.Node) bool { return child.Name == name })
		isFlag := slices.Contains(flags, name)
		var err error
		switch {
		case command >= 0 && (!isFlag || value.Kind == yaml.MappingNode):
			err = f.readSection(value, section.Children[command])
		case isFlag:
			err = f.readSetting(configKey{section, name}, f.at(key), value)
		default:
			err = fmt.Errorf("%s: unknown key%s; the nearest is %q", f.at(key), quoteKey(key.Value, name, section), nearest(name, flags, section))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readSetting keeps values as they were written, so that 010 or no reach the
// flag as they would on the command line.
func (f *configFile) readSetting(key configKey, origin string, value *yaml.Node) error {
	if earlier, ok := f.settings[key]; ok {
		return fmt.Errorf("%s: %q is already set at %s", origin, key.flag, earlier.origin)
	}
	items := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		items = value.Content
	}
	s := setting{origin: origin}
	for _, item := range items {
		if item = dealias(item); item.Kind != yaml.ScalarNode {
			return fmt.Errorf("%s: %q takes a value or a list of values; put quotes around one that starts with {", origin, key.flag)
		}
		if !isNull(item) {
			s.values = append(s.values, item.Value)
		}
	}
	f.settings[key] = s
	return nil
}

func (f *configFile) at(node *yaml.Node) string { return fmt.Sprintf("%s:%d", f.name, node.Line) }

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func dealias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// flagNames returns the flags that a command inherits, has, or has below it.
func flagNames(command *kong.Node) []string {
	var names []string
	for _, node := range append(command.Leaves(false), command) {
		for _, flag := range slices.Concat(node.AllFlags(false)...) {
			if flag.Name != "help" && flag.Name != configFlag {
				names = append(names, flag.Name)
			}
		}
	}
	return names
}

// quoteKey repeats a key only if it resembles a known one. Any other may be a
// secret that a slip has run together with its key.
func quoteKey(key, name string, section *kong.Node) string {
	for section.Parent != nil {
		section = section.Parent
	}
	if strings.ContainsAny(name, ":= ") || levenshtein.ComputeDistance(name, nearest(name, flagNames(section), section)) > 3 {
		return ""
	}
	return fmt.Sprintf(" %q", key)
}

func nearest(name string, flags []string, section *kong.Node) string {
	candidates := slices.Clone(flags)
	for _, child := range section.Children {
		candidates = append(candidates, child.Name)
	}
	// Two swapped letters count as two edits, so a tie goes to the nearer length.
	stretch := func(s string) int { return max(len(s)-len(name), len(name)-len(s)) }
	return slices.MinFunc(candidates, func(a, b string) int {
		return cmp.Or(levenshtein.ComputeDistance(name, a)-levenshtein.ComputeDistance(name, b), stretch(a)-stretch(b))
	})
}
