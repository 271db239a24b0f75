package output

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Safe returns s with whatever could steer a terminal or disguise a name
// written as a Go escape: control characters, line separators, bytes that are
// not UTF-8, and the characters that override the direction of text.
func Safe(s string) string {
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case harmful(r):
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			b.WriteRune(r)
		}
		s = s[size:]
	}
	return b.String()
}

// safeJSON escapes the harmful characters that JSON lets stand in a string. A reader of the JSON gets the same values.
func safeJSON(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r > '~' && harmful(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// harmful spares the joiners, which Persian, Indic scripts and emoji need.
func harmful(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}
