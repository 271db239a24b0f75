package trust

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"chunkline/source/envelope"
)

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func newKey(t *testing.T, dir, name string) ed25519.PublicKey {
	t.Helper()
	public, _, _ := ed25519.GenerateKey(nil) // it cannot fail
	der, err := x509.MarshalPKIXPublicKey(public)
	if err != nil {
		t.Fatal(err)
	}
	write(t, dir, name, string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})))
	return public
}

func TestWhoMayWriteWhere(t *testing.T) {
	dir := t.TempDir()
	old, current, admin, stranger := newKey(t, dir, "old.pub"), newKey(t, dir, "new.pub"), newKey(t, dir, "admin.pub"), newKey(t, dir, "other.pub")
	list, err := Load(write(t, dir, "trust.yaml", `
audience: prod
senders:
  - {name: site-7, key: old.pub, prefixes: [site-7]}
  - {name: site-7, key: new.pub, prefixes: [site-7/, shared/reports, 2026]}
  - {name: admin, key: admin.pub, prefixes: [/]}
`))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		key                           ed25519.PublicKey
		audience, path, name, refusal string
	}{
		{old, "prod", "site-7/a/b", "site-7", ""},
		{current, "prod", "site-7", "site-7", ""},
		{current, "prod", "shared/reports/q1", "site-7", ""},
		{current, "prod", "2026/a", "site-7", ""},
		{admin, "prod", "anything", "admin", ""},
		{current, "prod", "site-70/a", "", "outside the prefixes"},
		{current, "prod", "shared/reports.bak", "", "outside the prefixes"},
		{current, "prod", "shared", "", "outside the prefixes"},
		{current, "prod", "", "", "outside the prefixes"},
		{old, "prod", "shared/reports/q1", "", "outside the prefixes"},
		{current, "test", "site-7/a", "", `requires "prod"`},
		{current, "", "site-7/a", "", `requires "prod"`},
		{stranger, "prod", "site-7/a", "", envelope.KeyID(stranger)},
	} {
		name, err := list.Check(envelope.Signature{Key: c.key, Audience: c.audience}, c.path)
		if name != c.name || (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%q for %q: got %q and %v, want %q and %q", c.path, c.audience, name, err, c.name, c.refusal)
		}
	}
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	dir := t.TempDir()
	newKey(t, dir, "a.pub")
	const good = "{name: a, key: a.pub, prefixes: [a]}"
	for text, want := range map[string]string{
		"":                                      "lists no senders",
		"senders:":                              "lists no senders",
		"senders: [":                            "line 1",
		"sender: []":                            "field sender not found",
		"senders: []\n---\nsenders: []":         "more than one",
		"audience: ''\nsenders: []":             "audience",
		"audience:\nsenders: []":                "audience",
		"senders: [{name: a, key: a.pub}]":      "needs a list of prefixes",
		"senders: [" + good + ", " + good + "]": "already listed",

		"senders: [{key: a.pub, prefixes: [a]}]":               "needs a name",
		"senders: [{name: a, key: a.pub, prefix: [a]}]":        "field prefix not found",
		"senders: [{name: a, key: a.pub, prefixes: a}]":        "line 1",
		"senders: [{name: a, key: a.pub, prefixes: [a, ~]}]":   "needs a list of prefixes",
		"senders: [{name: a, key: a.pub, prefixes: ['']}]":     "is empty",
		"senders: [{name: a, key: a.pub, prefixes: [/a]}]":     "is absolute",
		"senders: [{name: a, key: a.pub, prefixes: [a/../b]}]": `".."`,
		"senders: [{name: a, key: a.pub, prefixes: [a/*]}]":    "glob",
		"senders: [{name: a, key: b.pub, prefixes: [a]}]":      "b.pub",
		"senders: [{name: a, key: trust.yaml, prefixes: [a]}]": "PEM",
	} {
		if _, err := Load(write(t, dir, "trust.yaml", text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want a mention of %q", text, err, want)
		}
	}
}

func TestAChangeIsLoadedAndABrokenEditIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		key := newKey(t, dir, "a.pub")
		f, err := Open(write(t, dir, "trust.yaml", "senders: []"), false, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		go f.Watch(t.Context())
		time.Sleep(pollInterval / 2)
		after := func(polls int, trusted bool, warnings int) {
			t.Helper()
			time.Sleep(time.Duration(polls) * pollInterval)
			synctest.Wait()
			if _, err := f.List().Check(envelope.Signature{Key: key}, "a"); (err == nil) != trusted || len(f.Warnings()) != warnings {
				t.Errorf("got %v and the warnings %q", err, f.Warnings())
			}
		}
		const good = "senders: [{name: a, key: a.pub, prefixes: [a]}]"
		write(t, dir, "trust.yaml", good)
		after(1, false, 0) // it might be half written
		after(1, true, 0)
		write(t, dir, "trust.yaml", "senders: [")
		after(2, true, 1)
		write(t, dir, "trust.yaml", good)
		after(2, true, 0)
		newKey(t, dir, "a.pub")
		after(2, false, 0)
	})
}
