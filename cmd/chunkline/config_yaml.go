package main

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// explainSyntax adds the likely cause to an error of the YAML parser.
func explainSyntax(err error, data []byte) error {
	const star = "put quotes around a value that starts with *"
	switch text := err.Error(); {
	case strings.Contains(text, "anchor '"):
		// The only errors of the parser that quote the file, which may hold secrets.
		return errors.New("yaml: an alias has no anchor; " + star)
	case strings.Contains(text, "alphabetic or numeric"):
		return fmt.Errorf("%w; %s", err, star)
	case strings.Contains(text, "escape character"), strings.Contains(text, "hexdecimal"):
		return fmt.Errorf("%w; put a Windows path in single quotes", err)
	case strings.Contains(text, "UTF-8"):
		return fmt.Errorf("%w; save the file as UTF-8", err)
	case bytes.Contains(data, []byte("\n\t")):
		return fmt.Errorf("%w; indent with spaces, not tabs", err)
	case bytes.Contains(data, []byte("\u00a0")):
		return fmt.Errorf("%w; the file has no-break spaces, as text from a web page may: make them plain ones", err)
	case bytes.Contains(data, []byte("```")):
		return fmt.Errorf("%w; remove the lines of ``` that were copied with the settings", err)
	}
	return err
}

// itemValues returns what one item of a setting gives its flag.
func itemValues(item *yaml.Node, pairs bool) (values []string, err error) {
	if pairs && item.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(item.Content, 2) {
			value, err := scalar(dealias(pair[1]))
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
		return strings.TrimSpace(node.Value), nil // of no-break spaces, which YAML keeps
	}
	return node.Value, nil
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func dealias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
