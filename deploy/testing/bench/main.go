// Bench measures chunkline beside s5cmd, rclone, rsync and the bare pipe, with real processes on Apache
// Kafka and MinIO. README.md in this folder gives the method. It needs Linux and a quiet machine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"chunkline/deploy/testing/bench/internal/wan"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

type measure struct {
	name string
	run  func(context.Context, *site) error
}

// measures are in the order of the report.
var measures = append([]measure{
	{"large", measureLarge},
	{"small", measureSmall},
	{"sender", measureSender},
	{"latency", measureLatency},
	{"scaling", measureScaling},
	{"memory", largeBacklogs.measureMemory},
	{"memory-partitions", wideBacklog.measureMemory},
	{"slow", measureSlow},
	{"ledger", measureLedger},
	{"growth", measureGrowth},
	{"failover", measureFailover},
}, linkMeasures()...)

// sections are the measures that have a place of their own in the report.
var sections = []measure{
	{"receive", measureReceive},
	{"receive-memory", measureReceiveMemory},
	{"delta-40mib", deltaBytes{"40 MiB", 40 * mib}.measure},
	{"delta-1gib", deltaBytes{"1 GiB", gib}.measure},
	{"delta-directory", measureDeltaDirectory},
	{"delta", measureDelta},
	{"delta-unrelated", measureDeltaUnrelated},
	{"delta-memory", measureDeltaMemory},
	{"secure", measureSecure},
	{"slow-broker", measureSlowBroker},
	{"secure-small", measureSecureSmall},
	{"tree", farTree{titleTree, 1, 0.8}.measure},
	{"tree-local", measureTreeLocal},
	{"tree-sites", farTree{titleTreeSites, 3, 1.5}.measure},
	{"tree-mirror", measureMirror},
	{"tree-cost", measureTreeCost},
	{"tree-markers", moreMarkers.measure},
	{smallUpload.name, smallUpload.measure},
	{"drain", measureDrain},
}

// overALink is also true for the measures of trees that have no link, so that they all share a broker.
func (m measure) overALink() bool {
	return strings.HasPrefix(m.name, "link-") || strings.HasPrefix(m.name, "tree") || m.name == "delta" || m.name == "delta-directory"
}

// needsWarmUp is false for the measures that compare no times, or whose own set-up warms the broker.
func (m measure) needsWarmUp() bool {
	return !slices.Contains([]string{"memory", "memory-partitions", "receive", "receive-memory", "slow-broker"}, m.name) && !strings.HasPrefix(m.name, "delta")
}

func main() {
	only := flag.String("only", "", "measures to run, separated by commas (default: all but settings)")
	var e effort
	flag.IntVar(&e.runs, "runs", 5, "how often to run each")
	flag.BoolVar(&e.smoke, "smoke", false, "save no results and skip the warm-up; most measures that have tables of their own also take only a part of their data")
	root := flag.String("publish", "", "measure nothing, and write the saved results into the manual of the repository in this directory")
	built := flag.String("isolated", "", "set by the benchmark itself in a new network namespace: the directory of its programs")
	flag.Parse()
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *only, e, *root, *built)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, only string, e effort, root, built string) (err error) {
	cache, err := services.CacheDir()
	if err != nil {
		return err
	}
	saved := results(filepath.Join(cache, "bench"))
	if root != "" {
		return saved.publish(root)
	}
	chosen, err := choose(only)
	if err != nil {
		return err
	}
	if e.runs < 1 {
		return errors.New("-runs must be at least 1")
	}
	if built != "" {
		if err := wan.StartLoopback(); err != nil {
			return err
		}
		return measureAll(ctx, chosen, e, programsIn(built, cache), filepath.Join(built, "isolated"), saved)
	}
	dir, err := os.MkdirTemp("", "chunkline-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	programs := programsIn(dir, cache)
	if err := programs.build(ctx, dir); err != nil {
		return err
	}
	if near := slices.DeleteFunc(slices.Clone(chosen), measure.overALink); len(near) > 0 {
		if err := measureAll(ctx, near, e, programs, dir, saved); err != nil {
			return err
		}
	}
	return measureIsolated(ctx, chosen, e, dir)
}

// measureIsolated runs the benchmark again for the measures over a link, in a network namespace
// whose routes they may change.
func measureIsolated(ctx context.Context, chosen []measure, e effort, dir string) error {
	var names []string
	for _, m := range chosen {
		if m.overALink() {
			names = append(names, m.name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	cmd := exec.CommandContext(ctx, "/proc/self/exe", "-isolated", dir, "-only", strings.Join(names, ","), "-runs", strconv.Itoa(e.runs),
		"-smoke="+strconv.FormatBool(e.smoke))
	cmd.Stdout, cmd.Stderr, cmd.Cancel = os.Stdout, os.Stderr, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	wan.Isolate(cmd)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("the measures over a link make network namespaces, which needs root: %w", err)
	}
	return cmd.Wait()
}

func measureAll(ctx context.Context, chosen []measure, e effort, programs programs, dir string, saved results) error {
	kafkaDir := filepath.Join(dir, "kafka")
	kafka, err := services.StartApacheKafka(ctx, kafkaDir)
	if err != nil {
		return err
	}
	defer kafka.Kill()

	// The one measure that is not timed comes first, and gives Java's compiler time to finish.
	if i := slices.IndexFunc(chosen, func(m measure) bool { return m.name == "memory" }); i > 0 {
		chosen = slices.Concat(chosen[i:i+1], chosen[:i], chosen[i+1:])
	}
	if chosen[0].needsWarmUp() && !e.smoke {
		chosen = slices.Insert(chosen, 0, measure{"warm-up", warmBroker})
	}
	for _, m := range chosen {
		log.Print("measuring ", m.name)
		s := &site{programs: programs, kafka: kafka, kafkaDir: kafkaDir, dir: filepath.Join(dir, m.name), effort: e}
		if err := errors.Join(os.Mkdir(s.dir, 0o755), m.run(ctx, s), os.RemoveAll(s.dir)); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		if len(s.sheet.Costs) == 0 && len(s.sheet.Readings) == 0 {
			continue
		}
		if !e.smoke {
			if err := saved.save(m.name, s.sheet); err != nil {
				return err
			}
		}
		fmt.Printf("%s\n%s\n", s.sheet.Targets(), s.sheet.Trials())
	}
	return nil
}

func choose(only string) (chosen []measure, err error) {
	if only == "" {
		return slices.Concat(measures, sections), nil
	}
	all := slices.Concat(measures, sections, []measure{{"settings", measureSettings}})
	for name := range strings.SplitSeq(only, ",") {
		if name == "link" {
			chosen = append(append(chosen, linkMeasures()...), measure{smallUpload.name, smallUpload.measure})
			continue
		}
		i := slices.IndexFunc(all, func(m measure) bool { return m.name == name })
		if i < 0 {
			var names []string
			for _, m := range all {
				names = append(names, m.name)
			}
			return nil, fmt.Errorf("there is no measure %q, but %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func programsIn(dir, cache string) programs {
	return programs{
		chunkline: filepath.Join(dir, "chunkline"), bare: filepath.Join(dir, "bare"),
		s5cmd: filepath.Join(cache, "contestants/bin/s5cmd"), rclone: filepath.Join(cache, "contestants/bin/rclone"),
	}
}

func (p programs) build(ctx context.Context, dir string) error {
	for _, program := range []string{p.s5cmd, p.rclone, "rsync", "sqlite3"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w; run make bench", err)
		}
	}
	if output, err := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", p.bare, "chunkline/deploy/testing/bench/bare").CombinedOutput(); err != nil {
		return fmt.Errorf("build the bare pipe: %w\n%s", err, output)
	}
	_, err := rig.Build(ctx, dir, "chunkline", false)
	return err
}
