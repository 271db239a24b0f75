package azure

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"chunkline/source/chunk"
)

// Location is a container, or a folder in one.
type Location struct {
	Container string
	Prefix    string // empty, or ending in a slash
}

var (
	containerName = regexp.MustCompile(`^(\$web|[a-z0-9](-?[a-z0-9])+)$`)
	// withSecret matches a URL that no error may repeat.
	withSecret = regexp.MustCompile(`[?&]sig=|AccountKey=|^\w+://[^/]*:.*@`)
)

// ParseLocation reads az://CONTAINER[/PREFIX]. The prefix is taken as written, with no percent-decoding.
func ParseLocation(text string) (Location, error) {
	if withSecret.MatchString(text) {
		return Location{}, errors.New("takes no key or token; set " + envKey + " or " + envSAS)
	}
	rest, ok := strings.CutPrefix(text, "az://")
	if !ok {
		return Location{}, fmt.Errorf("%q is not of the form az://CONTAINER[/PREFIX]", text)
	}
	container, prefix, _ := strings.Cut(strings.TrimRight(rest, "/"), "/")
	if !containerName.MatchString(container) || len(container) < 3 || len(container) > 63 {
		return Location{}, fmt.Errorf("%q: a container's name has 3 to 63 lower-case letters, digits and single hyphens; the account goes in --azure-account", text)
	}
	if prefix == "" {
		return Location{Container: container}, nil
	}
	// Below a first segment, so that the reserved name is allowed.
	if err := errors.Join(chunk.CheckPath("_/"+prefix), checkName(prefix)); err != nil {
		return Location{}, fmt.Errorf("%q: the prefix %w", text, err)
	}
	return Location{Container: container, Prefix: prefix + "/"}, nil
}

func (l Location) String() string {
	return strings.TrimSuffix("az://"+l.Container+"/"+l.Prefix, "/")
}

// checkName refuses a name that would lead to the blob of another path.
func checkName(name string) error {
	if strings.Contains(name, `\`) {
		return errors.New("has a backslash, which Azure takes for a slash")
	}
	return nil
}
