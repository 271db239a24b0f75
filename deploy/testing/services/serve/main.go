// Serve keeps Apache Kafka and MinIO running on loopback, for trying chunkline by hand and for
// running tests without waiting for servers to start.
//
//	serve start   start them unless they run, print their settings as shell exports, and return
//	serve stop    end them and remove their data
//	serve run     what start leaves in the background: run them until a signal comes
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"chunkline/deploy/testing/services"
)

func main() {
	commands := map[string]func(stateDir) error{"start": start, "stop": stop, "run": run}
	if len(os.Args) != 2 || commands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: serve start|stop|run")
		os.Exit(2)
	}
	if err := withState(commands[os.Args[1]]); err != nil {
		fmt.Fprintln(os.Stderr, "serve:", err)
		os.Exit(1)
	}
}

func withState(command func(stateDir) error) error {
	cache, err := services.CacheDir()
	if err != nil {
		return err
	}
	dir := filepath.Join(cache, "services")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return command(stateDir(dir))
}

const bucket = "chunkline"

// run is the supervisor. The settings file appears, whole, once both servers are ready.
func run(state stateDir) (err error) {
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer release()
	claim, err := state.claim()
	if err != nil {
		return err
	}
	defer claim.Close()
	if err := state.clear(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, state.clear()) }()

	set, err := services.StartReal(ctx, state.data())
	if err != nil {
		return err
	}
	defer set.Stop()
	if err := set.S3.CreateBucket(ctx, bucket); err != nil {
		return err
	}
	settings, draft := exports(set), state.settings()+".new"
	if err := os.WriteFile(draft, []byte(settings), 0o600); err != nil {
		return err
	}
	if err := os.Rename(draft, state.settings()); err != nil {
		return err
	}
	fmt.Print(settings)
	<-ctx.Done()
	return nil
}

// exports needs no quoting: the values are addresses, names and base32 keys.
func exports(set *services.Set) string {
	settings := append(set.Env(),
		"CHUNKLINE_DEST=s3://"+bucket,
		services.EnvServices+"="+string(services.Real),
		services.EnvBrokers+"="+strings.Join(set.Kafka.Brokers, ","),
		services.EnvS3Endpoint+"="+set.S3.Endpoint,
	)
	return "export " + strings.Join(settings, "\nexport ") + "\n"
}
