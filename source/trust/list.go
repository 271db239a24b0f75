package trust

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
)

// everything is the prefix that allows every path.
const everything = "/"

// entry is a sender as it is written.
type entry struct {
	Name string `yaml:"name"`
	Key  string `yaml:"key"`
	// A null would be dropped from a list of strings.
	Prefixes []*string `yaml:"prefixes"`
}

// List is the senders in a worker's trust file.
type List struct {
	audience string
	senders  map[string]sender // by public key
}

type sender struct {
	name     string
	prefixes []string
}

// Load reads a trust file and the keys that it names.
func Load(path string) (*List, error) { return load(path, (*document).senders) }

// Digest returns a hash of the list.
func (l List) Digest() []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", l.audience, l.senders)) // fmt sorts a map's keys
	return sum[:]
}

func (l List) keys() int { return len(l.senders) }

func (d *document) senders() (*List, error) {
	if d.Senders == nil {
		return nil, errors.New(`lists no senders; to trust nobody, write "senders: []"`)
	}
	list := &List{senders: map[string]sender{}}
	if !d.Audience.IsZero() {
		if err := d.Audience.Decode(&list.audience); err != nil || list.audience == "" || chunk.CheckSource(list.audience) != nil {
			return nil, fmt.Errorf("the audience %q is not a name of 1 to 255 bytes without control characters", list.audience)
		}
	}
	for i, e := range *d.Senders {
		if err := list.add(e, d); err != nil {
			return nil, fmt.Errorf("sender %d (%q): %w", i+1, e.Name, err)
		}
	}
	return list, nil
}

func (l List) add(e entry, d *document) error {
	switch err := chunk.CheckSource(e.Name); {
	case e.Name == "" || e.Key == "":
		return errors.New("needs a name and a key")
	case err != nil:
		return fmt.Errorf("the name %w", err)
	case len(e.Prefixes) == 0 || slices.Contains(e.Prefixes, nil):
		return fmt.Errorf("needs a list of prefixes; %q allows every path", everything)
	}
	s := sender{name: e.Name}
	for _, written := range e.Prefixes {
		prefix := *written
		if prefix != everything {
			prefix = strings.TrimSuffix(prefix, "/")
			if err := chunk.CheckPath(prefix); err != nil {
				return fmt.Errorf("the prefix %q %w", *written, err)
			}
		}
		if prefix == "*" || strings.HasSuffix(prefix, "/*") || strings.HasSuffix(prefix, "**") {
			return fmt.Errorf("the prefix %q looks like a glob; a prefix allows all below it, and %q allows every path", prefix, everything)
		}
		s.prefixes = append(s.prefixes, prefix)
	}
	key, err := d.readKey(e.Key)
	if err != nil {
		return err
	}
	if other, taken := l.senders[string(key)]; taken {
		return fmt.Errorf("%s holds a key that is already listed for %q", e.Key, other.name)
	}
	l.senders[string(key)] = s
	return nil
}

// Check returns the name of the sender that made a valid signature, or why that sender may not write to the path.
func (l List) Check(signature envelope.Signature, path string) (string, error) {
	if prefix, is := chunk.MirrorOf(path); is { // a manifest can change all that is below its mirror's prefix
		path = prefix
	}
	allows := func(prefix string) bool {
		rest, ok := strings.CutPrefix(path, prefix)
		return prefix == everything || ok && (rest == "" || rest[0] == '/')
	}
	name, err := l.Name(signature)
	if prefixes := l.senders[string(signature.Key)].prefixes; err == nil && !slices.ContainsFunc(prefixes, allows) {
		return "", fmt.Errorf("the path is outside the prefixes of sender %q, which are %q", name, prefixes)
	}
	return name, err
}

// Name is Check for a record that has no path.
func (l List) Name(signature envelope.Signature) (string, error) {
	s, known := l.senders[string(signature.Key)]
	switch {
	case !known:
		return "", fmt.Errorf("the record is signed by key %s, which is not in the trust file", envelope.KeyID(signature.Key))
	case l.audience != "" && signature.Audience != l.audience:
		return "", fmt.Errorf("sender %q signed the record for the audience %q, and the trust file requires %q", s.name, signature.Audience, l.audience)
	}
	return s.name, nil
}
