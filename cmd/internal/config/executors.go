package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"
)

// executorsKey has a list of executors in the file. It is also the name of a command, whose section is a mapping, and
// of a flag of `pipeline set`, which takes names.
const executorsKey = "executors"

// Executor is an item of that list.
type Executor struct {
	Origin string // the file and the line

	Name               string
	Exec, Webhook      string
	Secret, SecretFile string
	Match              Globs
	Timeout            time.Duration // 0 unless it is given
}

// Executors is the list that applies to the running command.
type Executors []Executor

var executorKeys = []string{"name", "exec", "webhook", "match", "timeout", "webhook-secret", "webhook-secret-file"}

// Executors returns the list in a command's own section of the file, or else in the closest one around it.
func (f *FileFlag) Executors(command *kong.Node) Executors {
	for _, section := range sectionsFor(command) {
		if list, has := f.file.executors[section]; has {
			return list
		}
	}
	return nil
}

// listsExecutors reports whether a value under executorsKey is meant as the list of them.
func listsExecutors(section *kong.Node, value *yaml.Node) bool {
	if section.Parent != nil {
		return section.Name == "worker" || section.Name == "receive" || section.Name == "doctor"
	}
	// At the top, only an executor has these keys, whether or not it is written as the item of a list.
	describesOne := func(node *yaml.Node) bool {
		node = resolveAlias(node)
		return node.Kind == yaml.MappingNode && slices.ContainsFunc(node.Content, func(key *yaml.Node) bool { return key.Value == "exec" || key.Value == "webhook" })
	}
	if value.Kind == yaml.SequenceNode {
		return slices.ContainsFunc(value.Content, func(item *yaml.Node) bool { return resolveAlias(item).Kind == yaml.MappingNode })
	}
	return describesOne(value) || slices.ContainsFunc(value.Content, describesOne)
}

func (f *configFile) readExecutors(section *kong.Node, key, value *yaml.Node) error {
	const form = "expected a list of executors, each beginning with \"- name: NAME\""
	if _, twice := f.executors[section]; twice {
		return fmt.Errorf("%s: %q is already set", f.at(key), executorsKey)
	} else if value.Kind != yaml.SequenceNode && !isNull(value) {
		return fmt.Errorf("%s: %s", f.at(key), form)
	}
	f.executors[section] = nil
	for _, item := range value.Content {
		if item = resolveAlias(item); item.Kind != yaml.MappingNode {
			return fmt.Errorf("%s: %s", f.at(item), form)
		}
		e, seen := Executor{Origin: f.at(item)}, map[string]bool{}
		for pair := range slices.Chunk(item.Content, 2) {
			name := kebabCase(pair[0].Value)
			if !slices.Contains(executorKeys, name) {
				return fmt.Errorf("%s: unknown key%s of an executor; the nearest is %q", f.at(pair[0]), quoteKey(pair[0].Value, name, section), nearest(name, executorKeys))
			} else if seen[name] {
				return fmt.Errorf("%s: the executor has %q twice; begin each executor with a dash", f.at(pair[0]), name)
			}
			seen[name] = true
			if err := e.set(name, resolveAlias(pair[1])); err != nil {
				return fmt.Errorf("%s: %q %w", f.at(pair[0]), name, err)
			}
		}
		f.executors[section] = append(f.executors[section], e)
	}
	return nil
}

func (e *Executor) set(key string, value *yaml.Node) error {
	items := []*yaml.Node{value}
	switch {
	case isNull(value), value.Kind == yaml.SequenceNode && len(value.Content) == 0: // an empty match would take every file
		return errors.New("is empty")
	case value.Kind == yaml.SequenceNode && key == "match":
		items = value.Content
	case value.Kind == yaml.SequenceNode:
		return errors.New("takes one value, and no list")
	}
	for _, item := range items {
		text, err := scalar(resolveAlias(item))
		if err != nil {
			return err
		}
		switch key {
		case "name":
			e.Name = text
		case "exec":
			e.Exec = text
		case "webhook":
			e.Webhook = text
		case "webhook-secret":
			e.Secret = text
		case "webhook-secret-file":
			e.SecretFile = kong.ExpandPath(text)
		case "match":
			err = e.Match.UnmarshalText([]byte(text))
		case "timeout":
			text, err = normalizeDuration(strings.Join(strings.Fields(text), " "))
			if e.Timeout, _ = time.ParseDuration(text); e.Timeout <= 0 {
				err = cmp.Or(err, errors.New("is not positive"))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
