package report

import (
	"fmt"
	"strings"
)

// Insert replaces what a Markdown page has between <!-- NAME --> and <!-- end -->.
func Insert(page, name, text string) (string, error) {
	begin, end := "<!-- "+name+" -->\n", "<!-- end -->"
	before, rest, _ := strings.Cut(page, begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return "", fmt.Errorf("the page has no place for the %s", name)
	}
	return before + begin + text + end + after, nil
}
