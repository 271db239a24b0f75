package config

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
)

// List is a flag of one or more items, with commas or spaces between them.
type List []string

// UnmarshalText adds to the list, so that the flag can be repeated.
func (l *List) UnmarshalText(text []byte) error {
	items := strings.FieldsFunc(string(text), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(items) == 0 {
		return errors.New("is empty")
	}
	*l = append(*l, items...)
	return nil
}

// ByteSize is a flag such as 16MB, 16 MiB or 16m.
type ByteSize int64

// sizePattern allows no commas, which are decimal points to some and thousands to others.
var sizePattern = regexp.MustCompile(`^(?:(\d+)\s*b?|(\d+(?:\.\d+)?)\s*([kmgt])(ib?|b)?)$`)

// UnmarshalText reads MB as a power of ten, and MiB as a power of two. A bare m
// is a power of two as well, as in Java and Docker.
func (s *ByteSize) UnmarshalText(text []byte) error {
	match := sizePattern.FindStringSubmatch(strings.Join(strings.Fields(strings.ToLower(string(text))), " "))
	if match == nil {
		return fmt.Errorf("%q is not a size such as 65536, 16MB or 1.5 GiB", text)
	}
	number, unit := match[1]+match[2], match[3]
	if unit != "" && match[4] != "b" {
		unit += "i"
	}
	size, err := humanize.ParseBytes(number + unit)
	if err != nil || size > math.MaxInt64/2 {
		return fmt.Errorf("%q is too large", text)
	}
	*s = ByteSize(size)
	return nil
}

func (s ByteSize) String() string { return humanize.IBytes(uint64(max(s, 0))) }

// Globs is a flag of one or more patterns, with commas between them.
type Globs []string

// UnmarshalText adds to the list. A comma within braces or brackets, or after a
// backslash, belongs to its pattern.
func (g *Globs) UnmarshalText(text []byte) error {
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

// ByteRate is a flag such as 10MB or 10 MiB/s.
type ByteRate int64

// bitRate matches Mbit, Mbps and Mb/s, which would otherwise pass for bytes.
var bitRate = regexp.MustCompile(`(?i:bits?(/s)?|bps)$|[kKmMgG]i?b(/s)?$`)

// UnmarshalText refuses what may be meant as bits per second.
func (r *ByteRate) UnmarshalText(text []byte) error {
	value := strings.TrimSpace(string(text))
	if bitRate.MatchString(value) {
		return fmt.Errorf("%q may mean bits; give bytes a second, as in 125kB/s for 1 Mbit/s", value)
	}
	return (*ByteSize)(r).UnmarshalText([]byte(strings.TrimSuffix(value, "/s")))
}

// Connections is a flag that takes a number of connections, or auto, which is stored as 0.
type Connections int

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Connections) UnmarshalText(text []byte) error {
	value := strings.TrimSpace(string(text))
	n, err := strconv.Atoi(value)
	if !strings.EqualFold(value, "auto") && (err != nil || n < 1) {
		return fmt.Errorf("%q is not auto or a number from 1", value)
	}
	*c = Connections(n)
	return nil
}

// Pairs is a flag of KEY=VALUE. A value may hold anything, commas too.
type Pairs []string

// UnmarshalText adds to the list, so that the flag can be repeated.
func (p *Pairs) UnmarshalText(text []byte) error {
	if !bytes.ContainsRune(text, '=') {
		return fmt.Errorf("%q is not KEY=VALUE", text)
	}
	*p = append(*p, string(text))
	return nil
}

// Metadata returns the pairs by key, which may not be repeated.
func (p Pairs) Metadata() (map[string]string, error) {
	meta := map[string]string{}
	for _, pair := range p {
		key, value, _ := strings.Cut(pair, "=")
		if _, twice := meta[key]; twice {
			return nil, fmt.Errorf("%q is given twice", key)
		}
		meta[key] = value
	}
	return meta, nil
}

// ExpandHost replaces {host} with the host name, and refuses any other braces but the placeholders in keep.
func ExpandHost(prefix string, keep ...string) (string, error) {
	const placeholder = "{host}"
	known, rest := append([]string{placeholder}, keep...), prefix
	for _, name := range known {
		rest = strings.ReplaceAll(rest, name, "/") // not "", which could join its neighbours into another placeholder
	}
	switch hasBraces := strings.ContainsAny(rest, "{}"); {
	case hasBraces && len(keep) == 0:
		return "", fmt.Errorf("%q has braces, and the only placeholder is %s", prefix, placeholder)
	case hasBraces:
		return "", fmt.Errorf("%q has braces, and the only placeholders are %s", prefix, strings.Join(known, ", "))
	}
	if !strings.Contains(prefix, placeholder) {
		return prefix, nil
	}
	host, err := os.Hostname()
	return strings.ReplaceAll(prefix, placeholder, host), err
}

// DefaultStateDir returns the directory of that name among chunkline's in the user's state directory.
func DefaultStateDir(name string) (string, error) {
	var err error
	base := os.Getenv("XDG_STATE_HOME")
	switch {
	case filepath.IsAbs(base):
	case runtime.GOOS == "windows":
		base, err = os.UserCacheDir() // %LocalAppData%, which does not roam
	case runtime.GOOS == "darwin":
		base, err = os.UserConfigDir() // ~/Library/Application Support
	default:
		base, err = os.UserHomeDir()
		base = filepath.Join(base, ".local", "state")
	}
	return filepath.Join(base, "chunkline", name), err
}
