// Chaos runs a pipeline of real processes on Apache Kafka and MinIO under a
// seeded schedule of faults, and checks what a reader of the destination sees.
// With -dest=azure the store is Azurite.
// With -dest=receiver one `chunkline receive` stands in for the coordinators,
// the workers and MinIO. Its disk is a tmpfs, which needs Linux 6.6 and unshare.
// With -dest=sites there are three receivers, and Kafka keeps a record for seconds.
// With -dest=mirror one sender mirrors a tree to the cluster and to two receivers.
//
// The seed fixes the schedule and the files' sizes. It cannot fix how the
// processes interleave, so a failed run keeps its logs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

// The mean time between faults.
const (
	usualGap    = 900 * time.Millisecond  // 1,000 in 15 minutes
	receiverGap = 1800 * time.Millisecond // 200 in 6, since nothing arrives while the one process is out
)

type options struct {
	seed     uint64
	duration time.Duration
	faults   int
	sweep    bool
	brokers  int
	dest     string
	maxDisk  int64
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", 0, "seed of the schedule (default: a random one)")
	flag.DurationVar(&o.duration, "duration", 0, "how long faults go on (default: 0.9s a fault, twice that with receivers, or 2m)")
	flag.IntVar(&o.faults, "faults", 0, "number of faults (default: one for every 0.9s, or 1.8s with receivers)")
	flag.BoolVar(&o.sweep, "sweep", false, "also wait, up to four minutes, for the sweep of unreported segments (always from 10m, and for one receiver)")
	flag.Int64Var(&o.maxDisk, "max-disk", 8<<30, "bytes on disk, for each broker, at which the run fails")
	flag.IntVar(&o.brokers, "brokers", 3, "1, or 3 with a separate controller")
	flag.StringVar(&o.dest, "dest", "bucket", "the kind of destination: bucket, azure, directory, receiver, sites or mirror")
	flag.Parse()
	if flag.NArg() > 0 || o.duration < 0 || o.faults < 0 || o.brokers != 1 && o.brokers != 3 || !o.cluster() && !o.oneProcess() && !o.sites() && !o.mirror() {
		flag.Usage()
		os.Exit(2)
	}
	if o.oneProcess() {
		if err := ownMounts(); err != nil {
			fmt.Fprintln(os.Stderr, "FAIL:", err)
			os.Exit(1)
		}
	}
	o.complete()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := inScratch(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "FAIL: %v\nThe same schedule: make chaos SEED=%d DURATION=%s FAULTS=%d BROKERS=%d DEST=%s\n",
			err, o.seed, o.duration, o.faults, o.brokers, o.dest)
		os.Exit(1)
	}
	fmt.Println("PASS")
}

func (o *options) cluster() bool { return o.dest == "bucket" || o.azure() || o.directory() }

func (o *options) sites() bool { return o.dest == "sites" }

func (o *options) mirror() bool { return o.dest == "mirror" }

func (o *options) directory() bool { return o.dest == "directory" }

func (o *options) oneProcess() bool { return o.dest == "receiver" }

func (o *options) complete() {
	gap := usualGap
	if o.oneProcess() || o.sites() {
		gap = receiverGap
	}
	if o.seed == 0 {
		o.seed = uint64(rand.Uint32())
	}
	if o.duration == 0 {
		o.duration = time.Duration(o.faults) * gap
	}
	if o.duration == 0 {
		o.duration = 2 * time.Minute
	}
	if o.faults == 0 {
		o.faults = int(o.duration / gap)
	}
	o.sweep = o.sweep || o.oneProcess() || o.duration >= 10*time.Minute
}

// inScratch runs in a new directory, of which a failure leaves the processes' logs and state.
func inScratch(ctx context.Context, o options) error {
	dir, err := os.MkdirTemp("", "chunkline-chaos-")
	if err != nil {
		return err
	}
	fmt.Printf("seed %d: %d faults in %s, with %d brokers, into: %s\n", o.seed, o.faults, o.duration, o.brokers, o.dest)
	if err := execute(ctx, o, dir); err != nil {
		return errors.Join(err, fmt.Errorf("the logs are in %s", filepath.Join(dir, logFolder)), os.RemoveAll(filepath.Join(dir, dataFolder)))
	}
	return os.RemoveAll(dir)
}
