// Bench measures chunkline beside s5cmd, rclone and the bare pipe, with real processes on Apache
// Kafka and MinIO. docs/performance.md gives the method. It needs Linux and a quiet machine.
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
	"strings"
	"syscall"

	"chunkline/deploy/rig"
	"chunkline/deploy/services"
)

type measure struct {
	name string
	run  func(context.Context, *site) error
}

// measures are in the order of the report.
var measures = []measure{
	{"large", measureLarge},
	{"small", measureSmall},
	{"sender", measureSender},
	{"latency", measureLatency},
	{"scaling", measureScaling},
	{"memory", measureMemory},
	{"slow", measureSlow},
	{"ledger", measureLedger},
	{"growth", measureGrowth},
	{"failover", measureFailover},
}

func main() {
	only := flag.String("only", "", "measures to run, separated by commas (default: all but settings)")
	runs := flag.Int("runs", 5, "how often to run each")
	page := flag.String("page", "", "measure nothing, and put the latest results into this page, with a chart beside it")
	flag.Parse()
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *only, *runs, *page)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, only string, runs int, page string) (err error) {
	cache, err := services.CacheDir()
	if err != nil {
		return err
	}
	saved := results(filepath.Join(cache, "bench"))
	if page != "" {
		return saved.publish(page)
	}
	chosen, err := choose(only)
	if err != nil {
		return err
	}
	if runs < 1 {
		return errors.New("-runs must be at least 1")
	}
	dir, err := os.MkdirTemp("", "chunkline-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	programs, err := build(ctx, dir, cache)
	if err != nil {
		return err
	}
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
	for _, m := range chosen {
		log.Print("measuring ", m.name)
		s := &site{programs: programs, kafka: kafka, kafkaDir: kafkaDir, dir: filepath.Join(dir, m.name), runs: runs}
		if err := errors.Join(os.Mkdir(s.dir, 0o755), m.run(ctx, s), os.RemoveAll(s.dir)); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		if err := saved.save(m.name, s.sheet); err != nil {
			return err
		}
		fmt.Printf("%s\n%s\n", s.sheet.Targets(), s.sheet.Trials())
	}
	return nil
}

func choose(only string) (chosen []measure, err error) {
	if only == "" {
		return measures, nil
	}
	all := append(slices.Clone(measures), measure{"settings", measureSettings})
	for name := range strings.SplitSeq(only, ",") {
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

func build(ctx context.Context, dir, cache string) (p programs, err error) {
	p = programs{
		bare:  filepath.Join(dir, "bare"),
		s5cmd: filepath.Join(cache, "contestants/bin/s5cmd"), rclone: filepath.Join(cache, "contestants/bin/rclone"),
	}
	for _, program := range []string{p.s5cmd, p.rclone} {
		if _, err := os.Stat(program); err != nil {
			return p, fmt.Errorf("%w; run make bench", err)
		}
	}
	if output, err := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", p.bare, "chunkline/deploy/bench/bare").CombinedOutput(); err != nil {
		return p, fmt.Errorf("build the bare pipe: %w\n%s", err, output)
	}
	p.chunkline, err = rig.Build(ctx, dir, "chunkline", false)
	return p, err
}
