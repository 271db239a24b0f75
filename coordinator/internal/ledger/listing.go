package ledger

import (
	"math"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"chunkline/coordinator/api"
)

// maxSearched is how many paths one page of a search visits, since no index serves it. It bounds a count too.
const maxSearched = 100_000

// Listing is a page of the newest generations, in the order of their paths or newest first. A filter that matches
// little makes it visit every path, so it is gathered in steps, and the ledger can apply entries
// in between. Each path appears at most once, as it was when the listing passed it.
type Listing struct {
	Page  api.Page
	query api.Query // Contains is folded
	// visited and listed are the last row of each kind, or nil. They are copies, since an active path's row changes.
	visited, listed *row
	// budget is how many more paths the page, or then the count, may visit.
	budget int
	// counting is set once the page is full, and the paths that match are counted from the start.
	counting bool
}

// NewListing returns a listing that has visited no path yet. The query must have passed CheckQuery.
func NewListing(q api.Query) *Listing {
	s := &Listing{Page: api.Page{Files: []api.Generation{}}, query: q, visited: &row{name: q.After}, budget: math.MaxInt}
	if q.Contains != "" {
		s.query.Contains, s.budget = fold(q.Contains), maxSearched
	}
	if q.Newest {
		s.visited, _ = parseAgeCursor(q.After)
	}
	return s
}

// fold gives one form to a letter's cases, and to a letter with and without accents, however those are encoded. It goes
// by upper case, since a letter can have two lower cases, as sigma has.
func fold(s string) string {
	return strings.Map(func(r rune) rune {
		if r >= '\u0300' && r <= '\u036f' { // the combining diacritical marks
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFD.String(s))
}

// Advance visits up to the given number of paths, and reports whether the page is complete.
func (s *Listing) Advance(l *Ledger, paths int) (complete bool) {
	if s.counting {
		return s.count(l, paths)
	}
	if complete = s.gather(l, paths); !complete || !s.query.Count {
		return complete
	}
	s.Page.Total = new(int64)
	if s.query.OnlyByState() {
		for number, name := range states {
			if s.query.State == "" || s.query.State == name {
				*s.Page.Total += l.paths.counts[number]
			}
		}
		return true
	}
	s.counting, s.visited, s.budget = true, &row{}, maxSearched
	return false
}

// next returns up to most of the rows that follow the last one visited.
func (s *Listing) next(l *Ledger, most int) (rows []*row) {
	if s.query.Newest && !s.counting {
		return l.paths.newest(s.visited, s.query.State, most)
	}
	l.paths.scan(s.query.Prefix, s.visited.name, func(r *row) bool {
		rows = append(rows, r)
		return len(rows) < most
	})
	return rows
}

func (s *Listing) matches(r *row) bool {
	q := &s.query
	return (q.State == "" || states[r.state] == q.State) && (q.Source == "" || r.source.Value() == q.Source) && !instant(r.updated).Before(q.Since) &&
		strings.HasPrefix(r.name, q.Prefix) && (q.Contains == "" || strings.Contains(fold(r.name), q.Contains))
}

func (s *Listing) cursor(r *row) string {
	if s.query.Newest {
		return ageCursor(r)
	}
	return r.name
}

func (s *Listing) gather(l *Ledger, paths int) (complete bool) {
	page, rows := &s.Page, s.next(l, paths)
	for _, r := range rows {
		if s.budget == 0 {
			page.Next = s.cursor(s.visited)
			return true
		}
		s.budget--
		if *s.visited = *r; !s.matches(r) {
			continue
		}
		if n := len(page.Files); n > 0 && n == s.query.Limit {
			page.Next = s.cursor(s.listed)
			return true
		}
		p := l.paths.read(r)
		page.Files, s.listed = append(page.Files, l.describe(p, p.Generations[0])), new(*r)
		if cancelled(p.Generations[0]) {
			page.Cancelled = append(page.Cancelled, p.Name)
		}
	}
	return len(rows) < paths
}

func (s *Listing) count(l *Ledger, paths int) (complete bool) {
	rows := s.next(l, paths)
	for _, r := range rows {
		if s.budget == 0 {
			s.Page.TotalIsPartial = true
			return true
		}
		s.budget--
		if *s.visited = *r; s.matches(r) {
			*s.Page.Total++
		}
	}
	return len(rows) < paths
}
