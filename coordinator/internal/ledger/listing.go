package ledger

import (
	"math"
	"strings"
	"unicode"

	"chunkline/coordinator/api"
)

// maxSearched is how many paths one page of a search visits, since no index serves it.
const maxSearched = 100_000

// Listing is a page of the newest generations, in the order of their paths. A filter that matches
// little makes it visit every path, so it is gathered in steps, and the ledger can apply entries
// in between. Each path appears at most once, as it was when the listing passed it.
type Listing struct {
	Page  api.Page
	query api.Query // After is the last path visited, and Contains is folded
	// budget is how many more paths the page may visit.
	budget int
}

// NewListing returns a listing that has visited no path yet.
func NewListing(q api.Query) *Listing {
	budget := math.MaxInt
	if q.Contains != "" {
		q.Contains, budget = fold(q.Contains), maxSearched
	}
	return &Listing{Page: api.Page{Files: []api.Generation{}}, query: q, budget: budget}
}

// fold gives a letter's cases one form. It goes by upper case, since a letter can have two lower cases, as sigma has.
func fold(s string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, s)
}

// Advance visits up to the given number of paths, and reports whether the page is complete.
func (s *Listing) Advance(l *Ledger, paths int) (complete bool) {
	q, page := &s.query, &s.Page
	complete = true
	l.paths.scan(q.Prefix, q.After, func(r *row) bool {
		if s.budget == 0 {
			page.Next = q.After
			return false
		}
		if paths == 0 {
			complete = false
			return false
		}
		paths--
		s.budget--
		q.After = r.name
		if q.State != "" && states[r.state] != q.State || q.Source != "" && r.source.Value() != q.Source {
			return true
		}
		if q.Contains != "" && !strings.Contains(fold(r.name), q.Contains) {
			return true
		}
		if n := len(page.Files); n > 0 && n == q.Limit {
			page.Next = page.Files[n-1].Path
			return false
		}
		p := l.paths.read(r)
		page.Files = append(page.Files, l.describe(p, p.Generations[0]))
		if cancelled(p.Generations[0]) {
			page.Cancelled = append(page.Cancelled, p.Name)
		}
		return true
	})
	return complete
}
