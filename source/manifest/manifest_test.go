package manifest

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"os"
	"path"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"chunkline/source/filter"
)

func sample(t testing.TB) []byte {
	t.Helper()
	text, err := os.ReadFile("testdata/v1.manifest")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// invalid returns the manifests that must be refused, each with a part of its reason.
func invalid(t testing.TB) map[string]string {
	t.Helper()
	text, err := os.ReadFile("testdata/invalid.txt")
	if err != nil {
		t.Fatal(err)
	}
	cases := map[string]string{}
	for _, line := range strings.Split(strings.TrimSpace(string(text)), "\n")[1:] {
		reason, quoted, _ := strings.Cut(line, "\t")
		manifest, err := strconv.Unquote(quoted)
		if err != nil {
			t.Fatal(line, err)
		}
		cases[manifest] = reason
	}
	return cases
}

func decode(text []byte) (r *Reader, entries []Entry, err error) {
	if r, err = NewReader(bytes.NewReader(text)); err != nil {
		return r, nil, err
	}
	for _, e := range r.Entries() {
		entries = append(entries, *e)
	}
	return r, entries, r.Err()
}

func encode(t *testing.T, r *Reader, entries []Entry) []byte {
	var out bytes.Buffer
	w := NewWriter(&out, r.Header)
	for i := range entries {
		if err := w.Add(&entries[i]); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(r.Failed); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestTheSampleReadsAndIsWrittenAsItIs(t *testing.T) {
	r, entries, err := decode(sample(t))
	if err != nil {
		t.Fatal(err)
	}
	header := Header{
		Prefix: "app", Follows: []int64{1767225600e9}, MaxDelete: Limit{Given: true, Percent: true, Most: 25},
		Filter: filter.Filter{Include: filter.Globs{"*"}, Exclude: filter.Globs{"*.pyc"}},
	}
	want := []Entry{
		{Kind: Directory, Name: ".", Mode: 0o755, ModTime: 1767225601e9},
		{
			Kind: File, Name: ".env", Mode: 0o600, ModTime: -1e9, Size: 6, CRC: 0x6ab8ad4a8e2d9c6b, SHA256: sha256.Sum256([]byte("hello\n")),
			Created: 1767225602e9 + 1, ID: "MZXW6YTBOI4DAMBQGAYDAMBQGA",
		},
		{Kind: Directory, Name: "bin", Mode: NoMode, ModTime: 1767225601e9},
		{Kind: Link, Name: "bin/é x", ModTime: 1767225601.5e9, Target: "../.env"},
		{Kind: Directory, Name: "bin-old", Mode: 0o700},
		{Kind: Unknown, Name: "unreadable"},
	}
	if !reflect.DeepEqual(r.Header, header) || !reflect.DeepEqual(entries, want) || r.Failed != 1 {
		t.Errorf("got %+v with %d failed and %+v", r.Header, r.Failed, entries)
	}
	if again := encode(t, r, entries); !bytes.Equal(again, sample(t)) {
		t.Errorf("it is written as\n%s", again)
	}
}

func TestInvalidManifestsAreRefusedWithTheirCause(t *testing.T) {
	cases := invalid(t)
	cases[strings.Repeat("x", 1<<20)] = "too long"
	cases["chunkline-manifest\t1\n"+strings.Repeat("exclude\tx\n", 2*MaxGlobs)] = "header is too long"
	for text, reason := range cases {
		if _, _, err := decode([]byte(text)); !errors.As(err, new(*Error)) || !strings.Contains(err.Error(), reason) {
			t.Errorf("%.200q: got %v, want %q", text, err, reason)
		}
	}
}

func TestAFailedReadIsNoFaultOfTheManifest(t *testing.T) {
	broken := errors.New("broken")
	if _, err := NewReader(iotest.ErrReader(broken)); !errors.Is(err, broken) || errors.As(err, new(*Error)) {
		t.Errorf("got %v", err)
	}
}

func TestGuard(t *testing.T) {
	for _, c := range []struct {
		limit  string
		change Change
		reason string
	}{
		{"", Change{Before: 0, Deleted: 0, Listed: 0}, ""},
		{"", Change{Before: 1, Deleted: 1, Listed: 0}, "everything"},
		{"", Change{Before: 3, Deleted: 3, Listed: 1}, "everything"},
		{"", Change{Before: 9, Deleted: 3, Listed: 0}, "everything"},
		{"", Change{Before: 11, Deleted: 10, Listed: 1}, ""},
		{"", Change{Before: 22, Deleted: 11, Listed: 11}, ""},
		{"", Change{Before: 21, Deleted: 11, Listed: 500}, "11 of 21 files, which is more than half"},
		{"0", Change{Before: 100, Deleted: 1, Listed: 99}, "--max-delete 0 allows"},
		{"100", Change{Before: 100, Deleted: 100}, ""},
		{"10%", Change{Before: 100, Deleted: 10, Listed: 90}, ""},
		{"10%", Change{Before: 100, Deleted: 11, Listed: 89}, "--max-delete 10% allows"},
		{"100%", Change{Before: 5, Deleted: 7}, ""},
	} {
		limit, err := ParseLimit(c.limit)
		if err != nil {
			t.Fatal(err)
		}
		if err := limit.Check(c.change); (err == nil) != (c.reason == "") || err != nil && !strings.Contains(err.Error(), c.reason) {
			t.Errorf("%q and %+v: got %v, want %q", c.limit, c.change, err, c.reason)
		}
	}
}

func TestWhichLinksLeadOutside(t *testing.T) {
	links := Links{
		"in/sibling": "file", "in/up": "../file", "in/root": "..", "in/dangling": "./no/where/", "in/loop": "loop", "in/through": "root/in/sibling",
		"out/absolute": "/etc", "out/climbs": "../../x", "out/chain": "absolute/passwd", "out/after": "../in/root/..",
		"out/later": "dir/../file", "out/drive": "C:/x", "out/backslash": `..\..\x`, "out/far": "../in/root/out/chain",
	}
	for name := range links {
		if got := links.LeadsOutside(name); got != strings.HasPrefix(name, "out/") {
			t.Errorf("%s -> %s: got %t", name, links[name], got)
		}
	}
}

// FuzzRead checks that whatever a Reader accepts stays within its prefix, lies below no link, and can be written again.
func FuzzRead(f *testing.F) {
	f.Add(sample(f))
	for text := range invalid(f) {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		r, entries, err := decode(text)
		if err != nil {
			return
		}
		kinds, links := map[string]Kind{}, Links{}
		for _, e := range entries {
			full := path.Join("/", r.Prefix, e.Name)
			if e.Name != Root && (full != "/"+r.Path(e.Name) || kinds[path.Dir(e.Name)] != Directory || kinds[e.Name] != 0 || strings.HasPrefix(full, "/.chunkline/")) {
				t.Fatalf("it has accepted %q under %q", e.Name, r.Prefix)
			}
			if kinds[e.Name] = e.Kind; e.Kind == Link {
				links[e.Name] = e.Target
			}
		}
		for name, target := range links {
			if lexical := path.Join(path.Dir(name), target); !links.LeadsOutside(name) && (path.IsAbs(target) || strings.HasPrefix(lexical+"/", "../")) {
				t.Fatalf("%q -> %q counts as inside", name, target)
			}
		}
		if again, same, err := decode(encode(t, r, entries)); err != nil || !reflect.DeepEqual(same, entries) || !reflect.DeepEqual(again.Header, r.Header) {
			t.Fatalf("it reads back as %+v (%v)", same, err)
		}
	})
}
