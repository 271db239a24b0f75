package dir_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/unicode/norm"

	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/storagetest"
)

// writeWays are the two ways in which a file reaches a directory.
var writeWays = map[string]func(*folder, version) error{"draft": (*folder).byDraft, "upload": (*folder).byUpload}

func (f *folder) byDraft(v version) error {
	draft, err := f.begin(v)
	if err != nil {
		return err
	}
	defer draft.Close()
	check(f.T, draft.Append(f.Context(), content(v.Data)))
	return draft.Publish(f.Context())
}

// byUpload completes the upload after a restart.
func (f *folder) byUpload(v version) error {
	target := func() storage.Target {
		restarted := marked(f.T, f.root)
		restarted.Warn = f.Warn
		return restarted.Target(true)
	}
	v.PartSize = int64(len(v.Data)+1) / 2
	id, err := target().CreateUpload(f.Context(), v.File)
	if err != nil {
		return err
	}
	upload, parts := storage.Upload{Path: v.Path, ID: id}, []storage.Part{{Number: 1}, {Number: 2}}
	parts[1].ETag = must(target().PutPart(f.Context(), upload, 2, content(v.Data[v.PartSize:])))(f.T)
	parts[0].ETag = must(target().PutPart(f.Context(), upload, 1, content(v.Data[:v.PartSize])))(f.T)
	return storagetest.Complete(f.Context(), target(), upload, parts, chunk.Checksum(v.Data))
}

func forEachWay(t *testing.T, test func(t *testing.T, write func(*folder, version) error)) {
	for name, write := range writeWays {
		t.Run(name, func(t *testing.T) { test(t, write) })
	}
}

func wantRefusal(t *testing.T, err error, reason string) {
	t.Helper()
	if wantKind(t, err, storage.Refused); !strings.Contains(err.Error(), reason) {
		t.Errorf("the refusal is %q, want %q", err, reason)
	}
}

func TestSecondSpellingOfANameIsRefused(t *testing.T) {
	const nfc, nfd = "caf\u00e9", "cafe\u0301"
	for name, c := range map[string]struct {
		key, keep             func(string) string
		first, second, reason string
	}{
		"case":             {strings.ToLower, nil, "A.txt", "a.txt", `the file "A.txt" is in the way`},
		"case of a folder": {strings.ToLower, nil, "top/Dir/a", "top/dir/a", `the folder "top/Dir" is in the way`},
		"another file":     {strings.ToLower, nil, "dir/a", "DIR/b", `the folder "dir" is in the way`},
		"case is not kept": {strings.ToLower, strings.ToLower, "Dir/A.txt", "Dir/a.txt", "keeps no case"},
		"normal form":      {norm.NFD.String, nil, nfd, nfc, `the file "cafe\u0301" is in the way`},
		"form is not kept": {norm.NFD.String, norm.NFD.String, nfc, nfd, `the file "caf\u00e9" is in the way`},
		"form of a folder": {norm.NFD.String, norm.NFD.String, nfc + "/a", nfd + "/a", `the file "caf\u00e9/a" is in the way`},
		"a dot at the end": {func(s string) string { return strings.TrimRight(s, ".") }, nil, "1", "1.", `the file "1" is in the way`},
	} {
		t.Run(name, func(t *testing.T) {
			forEachWay(t, func(t *testing.T, write func(*folder, version) error) {
				f, first := (&quirkyMount{key: c.key, keep: c.keep}).folder(t), newVersion(c.first, 1, 10)
				check(t, write(f, first))
				wantRefusal(t, write(f, newVersion(c.second, 2, 10)), c.reason)
				f.want(first)
				newer := newVersion(c.first, 3, 10)
				check(t, write(f, newer))
				f.want(newer)
			})
		})
	}
}

func TestOneOfTwoSpellingsWinsARace(t *testing.T) {
	for _, plainRename := range []bool{false, true} {
		t.Run(fmt.Sprint("plain rename: ", plainRename), func(t *testing.T) {
			f := (&quirkyMount{key: strings.ToLower, plainRename: plainRename}).folder(t)
			for round := range 20 {
				versions := []version{newVersion(fmt.Sprint("A", round), 1, 10), newVersion(fmt.Sprint("a", round), 2, 10)}
				var errs [2]error
				var publishing sync.WaitGroup
				for i, draft := range []storage.Draft{f.filled(versions[0]), f.filled(versions[1])} {
					publishing.Go(func() { errs[i] = draft.Publish(t.Context()) })
				}
				publishing.Wait()
				winner := 0
				if errs[0] != nil {
					winner = 1
				}
				check(t, errs[winner])
				wantRefusal(t, errs[1-winner], fmt.Sprintf("the file %q is in the way", versions[winner].Path))
				f.want(versions[winner])
			}
		})
	}
}

func TestSpellingsAreApartWhereTheFileSystemKeepsThemSo(t *testing.T) {
	f := (&quirkyMount{plainRename: true}).folder(t)
	check(t, os.WriteFile(f.at("a.txt"), []byte("of another program"), 0o644))
	var versions []version
	for n, path := range []string{"A.txt", "a.txt", "Dir/a", "dir/a", "caf\u00e9", "cafe\u0301"} {
		versions = append(versions, newVersion(path, byte(n), 10))
		f.publish(versions[n])
	}
	for _, v := range versions {
		f.want(v)
	}
}
