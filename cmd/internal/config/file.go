package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"

	"chunkline/source/userfile"
)

// configFile holds the settings of a --config file. A top-level key applies to every
// command that has the flag, and a key under a command's name to that command alone.
type configFile struct {
	name      string
	settings  map[configKey]setting
	executors map[*kong.Node]Executors // by section
}

type configKey struct {
	section *kong.Node
	flag    string
}

// anchorName matches the only text of the file that the YAML parser repeats in a
// syntax error. That text may be a password that begins with an asterisk.
var anchorName = regexp.MustCompile(`anchor '.*'`)

// readFile checks every key against the whole of app, whichever command is running.
func readFile(name string, app *kong.Node) (*configFile, error) {
	file := &configFile{name: name, settings: map[configKey]setting{}, executors: map[*kong.Node]Executors{}}
	if name == "" {
		return file, nil
	}
	data, err := userfile.Text(name)
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return file, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %s", name, anchorName.ReplaceAllString(err.Error(), "anchor"))
		}
		if err := file.readSection(document.Content[0], app); err != nil {
			return nil, err
		}
	}
}

// find returns the setting from command's own section, or else from the closest one around it.
func (f *configFile) find(command *kong.Node, flag string) setting {
	for _, section := range sectionsFor(command) {
		if s, ok := f.settings[configKey{section, flag}]; ok {
			return s
		}
	}
	return setting{}
}

// sectionsFor returns the sections that apply to a command, from the closest.
func sectionsFor(command *kong.Node) (sections []*kong.Node) {
	for section := command; section != nil; section = section.Parent {
		if sections = append(sections, section); section.Name != "doctor" {
			continue
		}
		// The doctor checks a worker's settings.
		for _, sibling := range section.Parent.Children {
			if sibling.Name == "worker" {
				sections = append(sections, sibling)
			}
		}
	}
	return sections
}

func (f *configFile) readSection(node *yaml.Node, section *kong.Node) error {
	if node.Kind != yaml.MappingNode && !isNull(node) {
		return fmt.Errorf("%s: expected settings of the form name: value", f.at(node))
	}
	flags := visibleFlags(section)
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], resolveAlias(pair[1])
		name := kebabCase(key.Value)
		command := slices.IndexFunc(section.Children, func(child *kong.Node) bool { return child.Name == name })
		flag := findFlag(flags, name)
		var err error
		switch {
		case name == executorsKey && listsExecutors(section, value):
			err = f.readExecutors(section, key, value)
		case command >= 0 && (flag == nil || value.Kind == yaml.MappingNode):
			err = f.readSection(value, section.Children[command])
		case flag != nil:
			err = f.readSetting(configKey{section, name}, f.at(key), value, strings.Contains(flag.PlaceHolder, "="))
		default:
			err = fmt.Errorf("%s: unknown key%s; the nearest is %q", f.at(key), quoteKey(key.Value, name, section), nearest(name, allowedKeys(section)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readSetting keeps values as they were written, so that 010 or no reach the
// flag as they would on the command line. A flag of pairs, KEY=VALUE, also takes a mapping.
func (f *configFile) readSetting(key configKey, origin string, value *yaml.Node, keyValue bool) error {
	if earlier, ok := f.settings[key]; ok {
		return fmt.Errorf("%s: %q is already set at %s", origin, key.flag, earlier.origin)
	}
	items := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		items = value.Content
	}
	s := setting{origin: origin}
	for _, item := range items {
		values, err := itemValues(resolveAlias(item), keyValue)
		if err != nil {
			return fmt.Errorf("%s: %q %w", origin, key.flag, err)
		}
		s.values = append(s.values, values...)
	}
	f.settings[key] = s
	return nil
}

func (f *configFile) at(node *yaml.Node) string { return fmt.Sprintf("%s:%d", f.name, node.Line) }

// itemValues returns what one item of a setting gives its flag.
func itemValues(item *yaml.Node, keyValue bool) (values []string, err error) {
	if keyValue && item.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(item.Content, 2) {
			value, err := scalar(resolveAlias(pair[1]))
			if err != nil {
				return nil, err
			}
			values = append(values, pair[0].Value+"="+value)
		}
		return values, nil
	}
	if isNull(item) {
		return nil, nil
	}
	value, err := scalar(item)
	return []string{value}, err
}

func scalar(node *yaml.Node) (string, error) {
	switch {
	case node.Kind != yaml.ScalarNode:
		return "", errors.New("takes a value or a list of values; put quotes around one that starts with {")
	case node.Style == 0 && strings.IndexAny(node.Value, "“‘„") == 0:
		return "", errors.New(`has typographic quotes, which would become part of the value; use " or '`)
	case node.Style == 0:
		return strings.TrimSpace(node.Value), nil // YAML does not trim no-break spaces
	}
	return node.Value, nil
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// visibleFlags returns the flags of a command, of its parents and of its subcommands.
func visibleFlags(command *kong.Node) (flags []*kong.Flag) {
	for _, node := range append(command.Leaves(false), command) {
		flags = append(flags, slices.Concat(node.AllFlags(false)...)...)
	}
	return slices.DeleteFunc(flags, func(flag *kong.Flag) bool { return isAction(flag) || flag.Name == configFlag })
}

func flagNames(command *kong.Node) (names []string) {
	for _, flag := range visibleFlags(command) {
		names = append(names, flag.Name)
	}
	return names
}

// allowedKeys returns the keys that a section of the file may have.
func allowedKeys(section *kong.Node) []string {
	keys := flagNames(section)
	for _, child := range section.Children {
		keys = append(keys, child.Name)
	}
	return keys
}

// quoteKey repeats a key only if it resembles a known one or is made of plain
// words. Any other may be a secret that a typo has joined with its key.
func quoteKey(key, name string, section *kong.Node) string {
	for section.Parent != nil {
		section = section.Parent
	}
	resembles := !strings.ContainsAny(name, ":= ") && levenshtein.ComputeDistance(name, nearest(name, allowedKeys(section))) <= 3
	if !resembles && (!plainWords.MatchString(key) || secretWord.MatchString(key)) {
		return ""
	}
	return fmt.Sprintf(" %q", key)
}

var (
	plainWords = regexp.MustCompile(`^[a-z]{1,15}([._-][a-z]{1,15})*$`)
	secretWord = regexp.MustCompile(`(password|secret|token).`)
)
