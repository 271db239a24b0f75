package sender

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"chunkline/source"
)

var (
	lackingFiles = prometheus.NewDesc("chunkline_sender_site_lacking_files",
		"Files that a site on the roster has yet to answer for.", []string{"id", "site"}, nil)
	resentFiles = prometheus.NewDesc("chunkline_sender_site_resent_files_total",
		"Files that were sent again to a site that lacked them.", []string{"site"}, nil)
)

// sitesCollector reports the sites that are on the roster, so that one which is forgotten leaves no series behind.
type sitesCollector struct {
	mu     sync.Mutex
	sites  []source.Site
	resent map[string]int // by group
}

func siteMetrics(cfg *source.WatchConfig) prometheus.Collector {
	c, onResult := &sitesCollector{resent: map[string]int{}}, cfg.OnResult
	cfg.OnSites = func(sites []source.Site) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.sites = sites
	}
	cfg.OnResult = func(r source.Result) {
		if onResult(r); r.Err != nil || r.Asked {
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, group := range r.To.Names() {
			c.resent[group]++
		}
	}
	return c
}

func (c *sitesCollector) Describe(out chan<- *prometheus.Desc) {
	out <- lackingFiles
	out <- resentFiles
}

func (c *sitesCollector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	seen := map[string]bool{} // two sites may have had one group
	for _, site := range c.sites {
		out <- prometheus.MustNewConstMetric(lackingFiles, prometheus.GaugeValue, float64(site.Lacks), site.ID, site.Group)
		if !seen[site.Group] {
			seen[site.Group] = true
			out <- prometheus.MustNewConstMetric(resentFiles, prometheus.CounterValue, float64(c.resent[site.Group]), site.Group)
		}
	}
}
