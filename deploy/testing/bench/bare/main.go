// Bare is the least that can do chunkline's work, as the benchmark's yardstick.
// It retries nothing, recovers from nothing and coordinates with nobody.
//
//	bare pipe TOPIC BUCKET FILES      uploads the stripes of that many files as parts
//	bare checked TOPIC BUCKET FILES   does the same, and has the store check the senders' CRCs
//	bare write TOPIC DIR FILES        writes that many files, and syncs each when it is whole
//	bare flush TOPIC DIR FILES        does the same, and also syncs them all the while
//	bare produce TOPIC DIR PATH...    sends files, with the checksums that a sender computes
//
// It finds Kafka and the store through the variables that chunkline reads.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "bare:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 4 && (args[0] == "pipe" || args[0] == "checked"):
		files, err := strconv.Atoi(args[3])
		if err != nil {
			return err
		}
		return pipe(ctx, args[1], args[2], files, args[0] == "checked")
	case len(args) == 4 && (args[0] == "write" || args[0] == "flush"):
		files, err := strconv.Atoi(args[3])
		if err != nil {
			return err
		}
		return write(ctx, args[1], args[2], files, args[0] == "flush")
	case len(args) >= 4 && args[0] == "produce":
		return produce(ctx, args[1], args[2], args[3:])
	}
	return errors.New("usage: bare pipe|checked TOPIC BUCKET FILES, bare write|flush TOPIC DIR FILES, or bare produce TOPIC DIR PATH [PATH...]")
}

func connect(options ...kgo.Opt) (*kgo.Client, error) {
	brokers := strings.Split(os.Getenv("CHUNKLINE_BROKERS"), ",")
	return kgo.NewClient(append(options, kgo.SeedBrokers(brokers...), kgo.DisableClientMetrics())...)
}
