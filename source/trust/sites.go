package trust

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
	"chunkline/source/roster"
)

// siteEntry is a site as it is written.
type siteEntry struct {
	Name string `yaml:"name"`
	ID   string `yaml:"id"`
	Key  string `yaml:"key"`
}

// Sites is the sites in a sender's trust file. A site may have several keys, but a key speaks for one site.
type Sites struct {
	byKey map[string]roster.Trusted
}

// SiteFile is a sender's trust file.
type SiteFile struct{ reloader[Sites] }

// OpenSites loads a sender's trust file. Watch then keeps it up to date.
func OpenSites(path string, log *slog.Logger) (*SiteFile, error) {
	f := new(SiteFile)
	if err := f.open(path, LoadSites, log); err != nil {
		return nil, err
	}
	return f, nil
}

// LoadSites reads a sender's trust file and the keys that it names.
func LoadSites(path string) (*Sites, error) { return load(path, (*document).sites) }

func (d *document) sites() (*Sites, error) {
	if len(d.Sites) == 0 {
		return nil, errors.New(`lists no sites; a sender's trust file has "sites", each with a name, an id and a key`)
	}
	s := &Sites{byKey: map[string]roster.Trusted{}}
	for i, e := range d.Sites {
		e = cmp.Or(e, &siteEntry{})
		if err := s.add(*e, d); err != nil {
			return nil, fmt.Errorf("site %d (%q): %w", i+1, e.Name, err)
		}
	}
	return s, nil
}

func (s *Sites) add(e siteEntry, d *document) error {
	switch err := chunk.CheckSource(e.Name); {
	case e.Name == "" || e.Key == "" || e.ID == "":
		return errors.New(`needs a name, a key, and the id that "chunkline sites" shows`)
	case err != nil:
		return fmt.Errorf("the name %w", err)
	case !roster.IsSiteID(e.ID):
		return fmt.Errorf(`%q is not a site's id, as "chunkline sites" shows it`, e.ID)
	}
	key, err := d.readKey(e.Key)
	if err != nil {
		return err
	}
	if other, taken := s.byKey[string(key)]; taken {
		return fmt.Errorf("%s holds a key that is already listed for %q; each site needs a key of its own", e.Key, other.Name)
	}
	for _, other := range s.All() {
		if (other.Site == e.ID) != (other.Name == e.Name) {
			return fmt.Errorf("%q is already listed with the id %s; a site has one name and one id", other.Name, other.Site)
		}
	}
	s.byKey[string(key)] = roster.Trusted{Site: e.ID, Name: e.Name}
	return nil
}

func (s Sites) keys() int { return len(s.byKey) }

// All returns the sites in the order of their ids.
func (s Sites) All() []roster.Trusted {
	return slices.Compact(slices.SortedFunc(maps.Values(s.byKey), func(a, b roster.Trusted) int { return cmp.Compare(a.Site, b.Site) }))
}

// Check returns the name of the site that a record claims to be from, or why the record is not believed. key is the
// one that has validly signed it.
func (s Sites) Check(key []byte, site string) (name string, _ error) {
	switch listed, known := s.byKey[string(key)]; {
	case !known:
		return "", fmt.Errorf("the record is signed by key %s, which is not in the trust file", envelope.KeyID(key))
	case listed.Site != site:
		return "", fmt.Errorf("the record is about site %q, and its key speaks only for %q, whose id is %s", chunk.Shorten(site, 64), listed.Name, listed.Site)
	default:
		return listed.Name, nil
	}
}
