package scan

import "testing"

func TestFileAtMatchesAnyDateAndNoOtherPrefix(t *testing.T) {
	for path, want := range map[string]string{
		"cam/2024-03/a/b": "a/b", "cam/1999-12/a": "a",
		"cam/2024-03": "", "cam/2024-3/a": "", "cam/year-03/a": "", "log/2024-03/a": "", "cam/2024-03/../a": "",
	} {
		f, ok := Tree{Prefix: "cam/{yyyy}-{mm}"}.FileAt(path)
		if ok != (want != "") || ok && (f.Name != want || f.Path != path) {
			t.Errorf("%s: got %+v and %t, want the name %q", path, f, ok, want)
		}
	}
}
