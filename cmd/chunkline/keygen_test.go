package main

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"chunkline/source/envelope"
)

// generateKeys runs keygen in the current directory, and returns what it printed.
func generateKeys(t *testing.T, kind, name string) string {
	t.Helper()
	status, stdout, stderr := invoke(t, "keygen", kind, name)
	if status != exitDone {
		t.Fatalf("keygen %s: status %d, %s", kind, status, stderr)
	}
	if info, err := os.Stat(name + ".key"); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Fatalf("the private key is %v, %v; want mode 0600", info, err)
	}
	return stdout
}

func TestKeygenWritesASigningPair(t *testing.T) {
	t.Chdir(t.TempDir())
	stdout := generateKeys(t, "sign", "site")
	private, err := envelope.ReadSigningKey("site.key")
	if err != nil {
		t.Fatal(err)
	}
	public, err := envelope.ReadVerifyingKey("site.pub")
	if err != nil || !public.Equal(private.Public()) {
		t.Fatalf("the halves do not match: %v", err)
	}
	if !strings.Contains(stdout, envelope.KeyID(public)) || !strings.Contains(stdout, "--sign-key") {
		t.Errorf("it printed %q", stdout)
	}
}

func TestKeygenWritesAnEncryptionPair(t *testing.T) {
	t.Chdir(t.TempDir())
	stdout := generateKeys(t, "encrypt", "hq")
	private, err := envelope.ReadDecryptionKey("hq.key")
	if err != nil {
		t.Fatal(err)
	}
	public, err := envelope.ReadEncryptionKey("hq.pub")
	if err != nil || !public.Equal(private.Public()) {
		t.Fatalf("the halves do not match: %v", err)
	}
	if !strings.Contains(stdout, envelope.KeyID(public.Bytes())) || !strings.Contains(stdout, "--encrypt-to") {
		t.Errorf("it printed %q", stdout)
	}
}

func TestKeygenOverwritesNothingAndLeavesNoHalfPair(t *testing.T) {
	for _, existing := range []string{"site.key", "site.pub"} {
		t.Chdir(t.TempDir())
		writeFile(t, existing, "precious")
		status, _, stderr := invoke(t, "keygen", "sign", "site")
		if status != exitFailed || !strings.Contains(stderr, existing+" exists") {
			t.Errorf("with %s: status %d, %q", existing, status, stderr)
		}
		content, _ := os.ReadFile(existing)
		if files, _ := filepath.Glob("*"); string(content) != "precious" || !slices.Equal(files, []string{existing}) {
			t.Errorf("%s holds %q, among %q", existing, content, files)
		}
	}
}

func TestKeygenRefusesBadNames(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, want := range map[string]int{"": exitUsage, "keys/": exitUsage, "missing/site": exitFailed} {
		if status, _, stderr := invoke(t, "keygen", "encrypt", name); status != want || !strings.Contains(stderr, name) {
			t.Errorf("%q: status %d, %q", name, status, stderr)
		}
	}
}
