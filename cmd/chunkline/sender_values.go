package main

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"chunkline/source/chunk"
)

// globs is a flag of one or more patterns, with commas between them.
type globs []string

// UnmarshalText adds to the list. A comma within braces or brackets, or after a
// backslash, belongs to its pattern.
func (g *globs) UnmarshalText(text []byte) error {
	start, braces, inClass := 0, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case inClass:
			inClass = c != ']'
		case c == '[':
			inClass = true
		case c == '{':
			braces++
		case c == '}':
			braces--
		case c == ',' && braces <= 0:
			*g = append(*g, strings.TrimSpace(string(text[start:i])))
			start = i + 1
		}
	}
	*g = append(*g, strings.TrimSpace(string(text[start:])))
	return nil
}

// byteRate is a flag such as 10MB or 10 MiB/s.
type byteRate int64

// bitRate matches Mbit, Mbps and Mb/s, which would otherwise pass for bytes.
var bitRate = regexp.MustCompile(`(?i:bits?(/s)?|bps)$|[kKmMgG]i?b(/s)?$`)

// UnmarshalText refuses what may be meant as bits.
func (r *byteRate) UnmarshalText(text []byte) error {
	value := strings.TrimSpace(string(text))
	if bitRate.MatchString(value) {
		return fmt.Errorf("%q may mean bits; give bytes a second, as in 125kB/s for 1 Mbit/s", value)
	}
	return (*byteSize)(r).UnmarshalText([]byte(strings.TrimSuffix(value, "/s")))
}

// connectionCount is a flag that is a number, or auto, for which it is 0.
type connectionCount int

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *connectionCount) UnmarshalText(text []byte) error {
	value := strings.TrimSpace(string(text))
	n, err := strconv.Atoi(value)
	if !strings.EqualFold(value, "auto") && (err != nil || n < 1) {
		return fmt.Errorf("%q is not auto or a number from 1", value)
	}
	*c = connectionCount(n)
	return nil
}

// pairs is a flag of KEY=VALUE. A value may hold anything, commas too.
type pairs []string

// UnmarshalText adds to the list, so that the flag can be repeated.
func (p *pairs) UnmarshalText(text []byte) error {
	if !bytes.ContainsRune(text, '=') {
		return fmt.Errorf("%q is not KEY=VALUE", text)
	}
	*p = append(*p, string(text))
	return nil
}

func (p pairs) metadata() (chunk.Metadata, error) {
	meta := chunk.Metadata{}
	for _, pair := range p {
		key, value, _ := strings.Cut(pair, "=")
		if _, twice := meta[key]; twice {
			return nil, fmt.Errorf("%q is given twice", key)
		}
		meta[key] = value
	}
	return meta, nil
}
