package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"

	"chunkline/deploy/testing/bench/internal/report"
)

// These paths are relative to the repository. The headlines are in the manual, and all other tables beside the benchmark.
const (
	headlinesPage = "docs/guide/performance.md"
	chartFile     = "docs/guide/performance.svg"
	tablesPage    = "deploy/testing/bench/README.md"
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
		return sheet, err
	}
	return sheet, json.Unmarshal(text, &sheet)
}

// headlines answer what a user asks first.
var headlines = []report.Headline{
	{Label: "**Far:** 1 GiB over 100 ms and 25 MB/s, against the faster direct copy", What: "1 GiB at 100 ms, against the faster direct copy"},
	{Label: "**Far:** 256 MiB of log text over that link", What: "256 MiB of log text at 100 ms, against the faster direct copy"},
	{Label: "**Near:** from the sender's disk, with Kafka on the same two cores", What: "Disk to object, against s5cmd"},
	{Label: "**Scaling:** one file on 24 partitions, 8 workers against one, each link capped", What: "8 workers against one"},
	{Label: "**Latency:** a tiny file with `send --wait` over 100 ms", What: "A tiny file with send --wait at 100 ms"},
	{Label: "**Memory:** a worker's peak on 200 partitions, at the default `--memory`", What: "A worker's peak memory, a stripe on each of 200 partitions"},
}

// sectionHeadlines come from measures that have tables of their own, and each changes with its measure alone.
var sectionHeadlines = []report.Headline{
	{Label: "**A tree:** Go's source over 100 ms and 25 MB/s, against `rsync -az`", What: titleTree + againstRsync},
	{Label: "**A tree:** the same on one machine, broker included", What: titleTreeLocal + againstRsync},
	{Label: "**A tree:** to three sites beyond that link, against three runs of rsync", What: titleTreeSites + againstRsync},
	{Label: "**A mirror:** 10 of 100,000 files changed, over that link, against rsync", What: titleMirror + againstRsync},
	{Label: "**A bucket:** 20,000 files of 4 KiB over that link, against the faster direct copy", What: smallUpload.what + ", against the faster direct copy"},
	{Label: "**A bucket:** large files from Kafka, against s5cmd", What: whatDrain},
	{Label: "**Keys:** small files signed and encrypted, against plain, at the sender", What: whatSecureSmall},
	{Label: "**CPU** for each file, at ten times the files", What: whatMoreFiles},
	{Label: "**CPU** for each file, at ten times the depth", What: whatMoreDepth},
}

const sectionHeadlinesPlace = "more-headlines"

// publishSectionHeadlines rewrites the rows that have results, and leaves the others.
func (r results) publishSectionHeadlines(page string) error {
	all, _, err := r.gather(sections...)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	return rewrite(page, sectionHeadlinesPlace, all.UpdateHeadlines(string(text), sectionHeadlines...))
}

// gather joins the results of some measures, and names those that have none.
func (r results) gather(from ...measure) (all report.Sheet, missing []string, err error) {
	for _, m := range from {
		switch sheet, err := r.load(m.name); {
		case errors.Is(err, fs.ErrNotExist):
			missing = append(missing, m.name)
		case err != nil:
			return all, nil, err
		default:
			all.Readings, all.Costs = append(all.Readings, sheet.Readings...), append(all.Costs, sheet.Costs...)
		}
	}
	return all, missing, nil
}

// render returns the tables whose results are all at hand, by their places in the pages.
// The chart is empty unless the tables that the measures share are among them.
func (r results) render() (tables map[string]string, chart string, err error) {
	tables = map[string]string{}
	for _, m := range sections {
		switch sheet, missing, err := r.gather(m); {
		case err != nil:
			return nil, "", err
		case len(missing) > 0:
			log.Printf("there are no results of %s, so its tables stay as they are", m.name)
		default:
			tables[m.name] = sheet.Targets() + "\n" + sheet.Trials()
		}
	}
	all, missing, err := r.gather(measures...)
	if err != nil {
		return nil, "", err
	}
	if len(missing) > 0 {
		log.Printf("there are no results of %s, so the shared tables and the chart stay as they are", strings.Join(missing, ","))
		return tables, "", nil
	}
	if tables["headlines"], err = all.TakeHeadlines(headlines...); err != nil {
		return nil, "", err
	}
	tables["targets"], tables["trials"] = all.Targets(), all.Trials()
	return tables, all.Chart(
		report.Panel{Title: "1 GiB at 100 ms", Unit: "MB/s", Bytes: 1e6},
		report.Panel{Title: "256 MiB of log text at 100 ms", Unit: "MB/s", Bytes: 1e6},
		report.Panel{Title: titleLarge, Unit: "MB/s", Bytes: 1e6},
		report.Panel{Title: titleSmall, Unit: "files a second", Bytes: smallSize},
		report.Panel{Title: titleScaling, Unit: "MB/s", Bytes: 1e6},
	), nil
}

// publish rewrites the tables that have results in the repository at root, and with the shared ones the chart.
func (r results) publish(root string) error {
	tables, chart, err := r.render()
	if err != nil {
		return err
	}
	if len(tables) == 0 {
		return fmt.Errorf("%s has the results of no table; run make bench", r)
	}
	for place, table := range tables {
		page := tablesPage
		if place == "headlines" {
			page = headlinesPage
		}
		if err := rewrite(filepath.Join(root, page), place, table); err != nil {
			return err
		}
	}
	if err := r.publishSectionHeadlines(filepath.Join(root, headlinesPage)); err != nil || chart == "" {
		return err
	}
	return os.WriteFile(filepath.Join(root, chartFile), []byte(chart), 0o644)
}

// rewrite replaces the table at one place of a page.
func rewrite(name, place, table string) error {
	text, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	page, err := report.Insert(string(text), place, table)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return os.WriteFile(name, []byte(page), 0o644)
}
