package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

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
			return nil, fmt.Errorf("%s: %w", name, explainSyntax(err, data))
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
	flags := flagsOf(section)
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], dealias(pair[1])
		name := plainName(key.Value)
		command := slices.IndexFunc(section.Children, func(child *kong.Node) bool { return child.Name == name })
		flag := slices.IndexFunc(flags, func(flag *kong.Flag) bool { return flag.Name == name })
		var err error
		switch {
		case command >= 0 && (flag < 0 || value.Kind == yaml.MappingNode):
			err = f.readSection(value, section.Children[command])
		case flag >= 0:
			err = f.readSetting(configKey{section, name}, f.at(key), value, strings.Contains(flags[flag].PlaceHolder, "="))
		default:
			err = fmt.Errorf("%s: unknown key%s; the nearest is %q", f.at(key), quoteKey(key.Value, name, section), nearest(name, keysOf(section)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readSetting keeps values as they were written, so that 010 or no reach the
// flag as they would on the command line. A flag of pairs, KEY=VALUE, also takes a mapping.
func (f *configFile) readSetting(key configKey, origin string, value *yaml.Node, pairs bool) error {
	if earlier, ok := f.settings[key]; ok {
		return fmt.Errorf("%s: %q is already set at %s", origin, key.flag, earlier.origin)
	}
	items := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		items = value.Content
	}
	s := setting{origin: origin}
	for _, item := range items {
		values, err := itemValues(dealias(item), pairs)
		if err != nil {
			return fmt.Errorf("%s: %q %w", origin, key.flag, err)
		}
		s.values = append(s.values, values...)
	}
	f.settings[key] = s
	return nil
}

func (f *configFile) at(node *yaml.Node) string { return fmt.Sprintf("%s:%d", f.name, node.Line) }
