package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"chunkline/deploy/testing/bench/internal/report"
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

// headlines answer what a user asks first.
var headlines = []report.Headline{
	{Label: "**Far:** 1 GiB over 100 ms and 25 MB/s, against the faster direct copy", What: "1 GiB at 100 ms, against the faster direct copy"},
	{Label: "**Far:** 256 MiB of log text over that link", What: "256 MiB of log text at 100 ms, against the faster direct copy"},
	{Label: "**Near:** large files from Kafka to the store, against s5cmd", What: "Draining them, against s5cmd"},
	{Label: "**Near:** from the sender's disk, with Kafka on the same two cores", What: "Disk to object, against s5cmd"},
	{Label: "**Small files:** 20,000 of 4 KiB over 100 ms, against the faster direct copy", What: titleSmall + " at 100 ms, against the faster direct copy"},
	{Label: "**Scaling:** one file, 8 workers against one, each link capped", What: "8 workers against one"},
}

// publish rewrites a page's tables, and the chart that has its name.
func (r results) publish(name string) error {
	var all report.Sheet
	for _, m := range measures {
		sheet, err := r.load(m.name)
		if err != nil {
			return err
		}
		all.Readings, all.Costs = append(all.Readings, sheet.Readings...), append(all.Costs, sheet.Costs...)
	}
	first, err := all.TakeHeadlines(headlines...)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	page := string(text)
	for place, table := range map[string]string{"headlines": first, "targets": all.Targets(), "trials": all.Trials()} {
		if page, err = report.Insert(page, place, table); err != nil {
			return err
		}
	}
	chart := all.Chart(
		report.Panel{Title: "1 GiB at 100 ms", Unit: "MB/s", Bytes: 1e6},
		report.Panel{Title: "256 MiB of log text at 100 ms", Unit: "MB/s", Bytes: 1e6},
		report.Panel{Title: titleLarge, Unit: "MB/s", Bytes: 1e6},
		report.Panel{Title: titleSmall, Unit: "files a second", Bytes: smallSize},
		report.Panel{Title: titleScaling, Unit: "MB/s", Bytes: 1e6},
	)
	return errors.Join(os.WriteFile(name, []byte(page), 0o644), os.WriteFile(strings.TrimSuffix(name, ".md")+".svg", []byte(chart), 0o644))
}
