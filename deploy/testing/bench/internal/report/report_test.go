package report

import (
	"encoding/xml"
	"strings"
	"testing"
	"time"
)

func TestTargetsAreJudgedByTheMedian(t *testing.T) {
	var s Sheet
	for _, v := range []float64{0.95, 0.5, 0.91} {
		s.Read(Target{"fast", "×", AtLeast, 0.9}, v)
		s.Read(Target{"lean", " MiB", AtMost, 900}, v*1000)
		s.Read(Target{What: "shown"}, v*20000)
	}
	for _, want := range []string{
		"| fast | ≥ 0.9× | 0.910× | 0.500 to 0.950 | 3 | yes |",
		"| lean | ≤ 900 MiB | 910 MiB | 500 to 950 | 3 | **no** |",
		"| shown |  | 18,200 | 10,000 to 19,000 | 3 |  |",
	} {
		if !strings.Contains(s.Targets(), want) {
			t.Errorf("no row %q in\n%s", want, s.Targets())
		}
	}
}

func TestHeadlinesStandOnce(t *testing.T) {
	var s Sheet
	s.Read(Target{What: "first"}, 1)
	s.Read(Target{What: "second"}, 2)
	table, err := s.TakeHeadlines(Headline{"The second", "second"})
	if err != nil || !strings.Contains(table, "| The second |  | 2 |") || strings.Contains(table, "first") {
		t.Errorf("got %q, %v", table, err)
	}
	if rest := s.Targets(); !strings.Contains(rest, "first") || strings.Contains(rest, "second") {
		t.Errorf("the rest is %q", rest)
	}
	if _, err := s.TakeHeadlines(Headline{"A third", "third"}); err == nil {
		t.Error("a headline without a result was accepted")
	}
}

func TestTrialsGiveMediansOfEachProcess(t *testing.T) {
	var s Sheet
	for _, n := range []int64{4, 2} {
		d := time.Duration(n) * time.Second
		s.Costs = append(s.Costs, Cost{"a <b>: chunkline", 12e6, d, []Use{{"worker", d / 2, n * mebibyte}}, Traffic{Requests: n, Written: n * mebibyte}})
	}
	if want := "| a <b>: chunkline | 3 | 2 to 4 | 3 | 3 | 0 | worker 1.5 / 3 |"; !strings.Contains(s.Trials(), want) {
		t.Errorf("no row %q in\n%s", want, s.Trials())
	}
	var image struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(s.Chart(Panel{"a <b>", "MB/s", 1e6})), &image); err != nil {
		t.Fatal(err)
	}
	if got, want := strings.Join(image.Texts, "|"), "a <b>, in MB/s|chunkline|4.50"; got != want {
		t.Errorf("the chart says %q, want %q", got, want)
	}
}

func TestInsertReplacesOnlyItsPlace(t *testing.T) {
	const page = "a\n<!-- one -->\nold\n<!-- end -->\n<!-- two -->\nkept\n<!-- end -->\n"
	if got, err := Insert(page, "one", "new\n"); err != nil || got != strings.Replace(page, "old", "new", 1) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := Insert(page, "three", ""); err == nil {
		t.Error("a missing place was accepted")
	}
}
