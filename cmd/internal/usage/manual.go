package usage

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"github.com/alecthomas/kong"
)

// page is the manual page of the program, or of one of its commands with those below it.
type page struct {
	*command
	Version string
}

// ManualPages returns a page for the program and one for each of its commands, by file name.
func ManualPages(app *kong.Application, version string) (map[string][]byte, error) {
	program, layouts, pages := describe(app.Node, "", nil), templates(), map[string][]byte{}
	for _, c := range append([]*command{program}, program.Commands...) {
		layout := "command-page"
		if c == program {
			layout = "program-page"
		}
		var text bytes.Buffer
		if err := layouts.ExecuteTemplate(&text, layout, page{c, version}); err != nil {
			return nil, err
		}
		pages[strings.ReplaceAll(c.Path, " ", "-")+".1"] = text.Bytes()
	}
	return pages, nil
}

var (
	// roffSpecial is the characters that roff would obey or set as others, which would spoil a search or a copy.
	roffSpecial = strings.NewReplacer(`\`, `\e`, `-`, `\-`, `'`, `\(aq`, "`", `\(ga`, `"`, `\(dq`, `~`, `\(ti`, `^`, `\(ha`)
	roffRequest = regexp.MustCompile(`(?m)^\.`)
	notASCII    = regexp.MustCompile(`[^[:ascii:]]`)
)

// roff returns plain text as a manual page's source, in which an empty line begins a paragraph.
func roff(text string) string {
	text = roffRequest.ReplaceAllLiteralString(roffSpecial.Replace(text), `\&.`)
	text = notASCII.ReplaceAllStringFunc(text, func(c string) string { return fmt.Sprintf(`\[u%04X]`, []rune(c)[0]) })
	return strings.ReplaceAll(text, "\n\n", "\n.PP\n")
}
