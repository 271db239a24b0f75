package output

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"chunkline/cmd/internal/config"
	"chunkline/source/sent"
)

// SentReport prints a sender's files as they come, so that their number does not matter.
type SentReport struct {
	Files, Missing int

	w    *bufio.Writer
	json bool
}

// NewSentReport returns a report that writes a line for each file, as text or within one JSON document.
func NewSentReport(w io.Writer, asJSON bool) *SentReport {
	return &SentReport{w: bufio.NewWriter(w), json: asJSON}
}

// Add prints and counts a file.
func (r *SentReport) Add(f sent.File) error {
	if r.Files++; f.Missing {
		r.Missing++
	}
	if r.json {
		item, err := json.Marshal(f)
		if err != nil {
			return err
		}
		before := ","
		if r.Files == 1 {
			before = `{"files": [`
		}
		_, err = fmt.Fprintf(r.w, "%s\n  %s", before, item)
		return err
	}
	const row = "%-25s  %-8s  %-64s  %s\n"
	if r.Files == 1 {
		fmt.Fprintf(r.w, row, "TIME", "SIZE", "SHA-256", "PATH (SITES)")
	}
	size := "?"
	if f.Size != nil {
		size = config.ByteSize(*f.Size).String()
	}
	_, err := fmt.Fprintf(r.w, row, localTime(f.Time), size, cmp.Or(f.SHA256, "-"), Safe(f.Path+" ("+whereabouts(f)+")"))
	return err
}

// whereabouts gives, for example, "published at berlin, oslo; missing at tokyo".
func whereabouts(f sent.File) string {
	var parts []string
	if f.State != "sent" {
		parts = append(parts, f.State)
	}
	for _, state := range sent.States {
		var groups []string
		for _, site := range f.Sites {
			if site.State == state {
				groups = append(groups, site.Group)
			}
		}
		if groups != nil {
			parts = append(parts, string(state)+" at "+strings.Join(groups, ", "))
		}
	}
	if len(f.Sites) == 0 {
		parts = append(parts, "no receipt")
	}
	if !f.Removed.IsZero() {
		parts = append(parts, "removed here")
	}
	return strings.Join(parts, "; ")
}

// End finishes the output. Unless the report is complete, a JSON document stays open, so that no program takes it for all.
func (r *SentReport) End(complete bool) error {
	switch {
	case !r.json || !complete:
	case r.Files == 0:
		fmt.Fprintln(r.w, `{"files": []}`)
	default:
		fmt.Fprintln(r.w, "\n]}")
	}
	return r.w.Flush()
}
