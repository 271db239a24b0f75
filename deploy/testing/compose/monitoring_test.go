package compose

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

var metricName = regexp.MustCompile(`\bchunkline_[a-z0-9_]+`)

func read(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(name)
	check(t, err)
	return content
}

func panelQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	check(t, json.Unmarshal(read(t, "../../compose/grafana/dashboard.json"), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

type rule struct {
	Alert, Expr string
	Annotations map[string]string
}

func alertRules(t *testing.T) (rules []rule) {
	var file struct{ Groups []struct{ Rules []rule } }
	check(t, yaml.Unmarshal(read(t, "../../compose/prometheus/alerts.yml"), &file))
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	if len(rules) == 0 {
		t.Fatal("there are no alerts")
	}
	return rules
}

// usedMetrics are those that the dashboard or an alert asks for.
func usedMetrics(t *testing.T) []string {
	queries := panelQueries(t)
	for _, rule := range alertRules(t) {
		queries = append(queries, rule.Expr)
	}
	return slices.Compact(slices.Sorted(slices.Values(metricName.FindAllString(strings.Join(queries, " "), -1))))
}

func TestDashboardAndAlertsUseDocumentedMetrics(t *testing.T) {
	documented := metricName.FindAllString(string(read(t, "../../../docs/reference/metrics.md")), -1)
	for _, name := range usedMetrics(t) {
		if !slices.Contains(documented, strings.TrimSuffix(name, "_bucket")) {
			t.Errorf("%s is not in docs/reference/metrics.md", name)
		}
	}
}

func TestEveryAlertIsTestedAndDocumented(t *testing.T) {
	tests, docs := string(read(t, "../../compose/prometheus/alerts_test.yml")), string(read(t, "../../../docs/reference/alerts.md"))
	for _, rule := range alertRules(t) {
		if !strings.Contains(tests, "alertname: "+rule.Alert+"\n") || !strings.Contains(tests, "alertname: "+rule.Alert+", exp_alerts: []") {
			t.Errorf("alerts_test.yml must show %s both firing and quiet", rule.Alert)
		}
		if !strings.Contains(docs, "`"+rule.Alert+"`") {
			t.Errorf("%s is not in docs/reference/alerts.md", rule.Alert)
		}
	}
}

func TestEveryAlertLinksToItsRunbook(t *testing.T) {
	for _, rule := range alertRules(t) {
		page, anchor, _ := strings.Cut(rule.Annotations["runbook_url"], "#")
		if anchor != strings.ToLower(rule.Alert) {
			t.Errorf("the runbook_url of %s is %q", rule.Alert, rule.Annotations["runbook_url"])
		} else if !strings.Contains(string(read(t, "../../../"+page)), "\n## "+rule.Alert+"\n") {
			t.Errorf("%s has no section for %s", page, rule.Alert)
		}
	}
}

// monitoring holds the alerts and the dashboard to what the running cluster reports.
func (s *stack) monitoring(workers int) {
	t := s.t
	s.compose("exec", "-T", "prometheus", "promtool", "test", "rules", "/etc/prometheus/alerts_test.yml")

	queries := []string{
		`count(up{job="chunkline-coordinator"} == 1) == 3`,
		fmt.Sprintf(`count(up{job="chunkline-worker"} == 1) == %d`, workers),
		`up{job="chunkline-watcher"} == 1`,
	}
	for _, query := range slices.Concat(queries, usedMetrics(t), panelQueries(t)) {
		query = strings.ReplaceAll(query, "$__rate_interval", "1m")
		s.await("Prometheus to have a result for "+query, func() error {
			var answer struct {
				Data struct{ Result []json.RawMessage }
			}
			body, err := s.get("http://127.0.0.1:9090/api/v1/query?query=" + url.QueryEscape(query))
			if err != nil {
				return err
			}
			check(t, json.Unmarshal(body, &answer))
			return unless(len(answer.Data.Result) > 0, "no series")
		})
	}

	loaded, err := s.get("http://127.0.0.1:9090/api/v1/rules")
	check(t, err)
	for _, rule := range alertRules(t) {
		if !strings.Contains(string(loaded), `"`+rule.Alert+`"`) {
			t.Errorf("Prometheus has not loaded %s", rule.Alert)
		}
	}
	if s.real {
		s.await("Grafana to have the dashboard", func() error {
			_, err := s.get("http://127.0.0.1:3000/api/dashboards/uid/chunkline")
			return err
		})
	}
}
