package ledgerload

import (
	"context"
	"errors"
	"log"
	"os"
	"testing"
	"time"

	"chunkline/deploy/testing/rig"
)

var (
	program string
	full    = os.Getenv("CHUNKLINE_TEST_FULL") == "1"
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "ledgerload")
	if err != nil {
		log.Fatal(err)
	}
	if program, err = rig.Build(context.Background(), dir, "chunkline", rig.Racing()); err == nil {
		m.Run()
	}
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}

func setUp(t *testing.T) (context.Context, Config) {
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
	config := Config{Program: program, Dir: t.TempDir()}
	t.Cleanup(func() {
		cancel()
		if left, err := os.ReadDir(config.Dir); err != nil || len(left) > 0 {
			t.Errorf("left behind: %v, %v", left, err)
		}
	})
	return ctx, config
}

func TestThroughput(t *testing.T) {
	ctx, config := setUp(t)
	duration := 500 * time.Millisecond
	if full {
		duration = 10 * time.Second
	}
	r, err := Throughput(ctx, config, duration)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%.0f files a second, %s a file: %+v", r.PerSecond(), r.CPUPerFile(), r)
	if r.Elapsed < duration || r.CPUPerFile() <= 0 || len(r.Processes) != nodes+1 || r.Processes[0].PeakMemory == 0 {
		t.Error("a figure is missing")
	}
}

func TestGrowth(t *testing.T) {
	ctx, config := setUp(t)
	small, large := int64(100_000), int64(1_000_000)
	if !full {
		small, large, config.Flags = 500, 2000, []string{"--snapshot-entries", "16", "--election-timeout", "500ms"}
	}
	g, err := Growth(ctx, config, small, large)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%s and %s a file, %.0f bytes a path: %+v", g.Small.Rate.CPUPerFile(), g.Large.Rate.CPUPerFile(), g.Large.HeapPerPath(), g)
	for _, s := range []Size{g.Small, g.Large} {
		if s.Rate.Files != s.Paths*2/5 || s.Status <= 0 || s.Page <= 0 || s.HeapPerPath() < float64(len(path(0))) {
			t.Errorf("at %d paths a figure is wrong", s.Paths)
		}
	}
	if len(g.Snapshots) != nodes {
		t.Error("a node has no snapshot")
	}
	for _, s := range g.Snapshots {
		if s.Paths < large || s.Bytes < s.Paths*int64(len(path(0))) {
			t.Errorf("the snapshot of %s is too small", s.Node)
		}
	}
}

func TestFailover(t *testing.T) {
	ctx, config := setUp(t)
	o, err := Failover(ctx, config)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%+v", o)
	// No follower stands sooner, so work that resumes earlier was the old leader's.
	if o.ElectionTimeout != time.Second || o.Resumed < o.ElectionTimeout/2 || o.Elections < 1 {
		t.Error("a figure is wrong")
	}
}
