package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"chunkline/deploy/bench/internal/report"
)

// results is the folder that keeps each measure's latest runs.
type results string

func (r results) file(measure string) string { return filepath.Join(string(r), measure+".json") }

func (r results) save(measure string, sheet report.Sheet) error {
	text, err := json.MarshalIndent(sheet, "", "\t")
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(string(r), 0o755), os.WriteFile(r.file(measure), text, 0o644))
}

func (r results) load(measure string) (sheet report.Sheet, err error) {
	text, err := os.ReadFile(r.file(measure))
	if err != nil {
		return sheet, fmt.Errorf("%w; run make bench ONLY=%s", err, measure)
	}
	return sheet, json.Unmarshal(text, &sheet)
}

// publish rewrites a page's tables, and the chart that has its name.
func (r results) publish(name string) error {
	var all, links report.Sheet
	for _, m := range measures {
		sheet, err := r.load(m.name)
		if err != nil {
			return err
		}
		to := &all
		if m.overALink() {
			to = &links
		}
		to.Readings, to.Costs = append(to.Readings, sheet.Readings...), append(to.Costs, sheet.Costs...)
	}
	text, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	page, err := report.Insert(string(text), "targets", all.Targets())
	if err != nil {
		return err
	}
	if page, err = report.Insert(page, "trials", all.Trials()); err != nil {
		return err
	}
	if page, err = report.Insert(page, "links", links.Targets()+"\n"+links.Trials()); err != nil {
		return err
	}
	chart := all.Chart(
		report.Panel{Title: titleLarge, Unit: "MB/s", Bytes: 1e6},
		report.Panel{Title: titleSmall, Unit: "files a second", Bytes: smallSize},
		report.Panel{Title: titleScaling, Unit: "MB/s", Bytes: 1e6},
	)
	return errors.Join(os.WriteFile(name, []byte(page), 0o644), os.WriteFile(strings.TrimSuffix(name, ".md")+".svg", []byte(chart), 0o644))
}
