package output

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestOrdinaryNamesAreLeftAlone(t *testing.T) {
	for _, name := range []string{"", `C:\dir\it's "a" file`, "报告.pdf", "שלום", "می\u200cخواهم", "cafe\u0301", "👩\u200d💻", "a\u00a0b", "\ufffd"} {
		if got := Safe(name); got != name {
			t.Errorf("Safe(%q) = %q", name, got)
		}
	}
}

func TestHarmfulCharactersAreEscaped(t *testing.T) {
	for name, want := range map[string]string{
		"a\x1b[2Jb":          `a\x1b[2Jb`,
		"one\r\ntwo\t\x00":   `one\r\ntwo\t\x00`,
		"\x7f\u009b\u2028":   `\x7f\u009b\u2028`,
		"é\xe9\xff":          `é\xe9\xff`,
		"a\u202egpj\u2066.x": `a\u202egpj\u2066.x`,
	} {
		if got := Safe(name); got != want {
			t.Errorf("Safe(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestAnyBytesBecomeSafeInOneStep(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		got := Safe(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
		if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || Safe(got) != got {
			t.Fatalf("got %q", got)
		}
	})
}
