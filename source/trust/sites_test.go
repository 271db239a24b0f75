package trust

import (
	"strings"
	"testing"
)

var ids = strings.NewReplacer("ID1", strings.Repeat("a", 26), "ID2", strings.Repeat("b", 26))

func TestEachKeySpeaksForOneSite(t *testing.T) {
	dir := t.TempDir()
	old, current, other := newKey(t, dir, "old.pub"), newKey(t, dir, "new.pub"), newKey(t, dir, "oslo.pub")
	sites, err := LoadSites(write(t, dir, "trust.yaml", ids.Replace(`
senders: []
sites:
  - {name: berlin, id: ID1, key: old.pub}
  - {name: berlin, id: ID1, key: new.pub}
  - {name: oslo, id: ID2, key: oslo.pub}
`)))
	if err != nil {
		t.Fatal(err)
	}
	if all := sites.All(); len(all) != 2 {
		t.Errorf("got the sites %v", all)
	}
	for key, want := range map[string]string{string(old): "berlin", string(current): "berlin", string(other): "", "stranger": ""} {
		if name, err := sites.Check([]byte(key), ids.Replace("ID1")); name != want || (err == nil) != (want != "") {
			t.Errorf("got %q and %v, want %q", name, err, want)
		}
	}
}

func TestABadListOfSitesIsRefusedWithItsCause(t *testing.T) {
	dir := t.TempDir()
	newKey(t, dir, "a.pub")
	newKey(t, dir, "b.pub")
	const first = "sites: [{name: a, id: ID1, key: a.pub}, "
	for text, want := range map[string]string{
		"":                                      "lists no sites",
		"senders: []":                           "lists no sites",
		"sites: []":                             "lists no sites",
		"sites: [{name: a, key: a.pub}]":        "chunkline sites",
		"sites: [{name: a, id: a, key: a.pub}]": "not a site's id",
		first + "~]":                            "site 2",
		first + "{name: b, id: ID2, key: a.pub}]": "a key of its own",
		first + "{name: b, id: ID1, key: b.pub}]": "one name and one id",
		first + "{name: a, id: ID2, key: b.pub}]": "one name and one id",
		first + "{name: b, id: ID2, key: c.pub}]": "c.pub",
	} {
		if _, err := LoadSites(write(t, dir, "trust.yaml", ids.Replace(text))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want a mention of %q", text, err, want)
		}
	}
}
