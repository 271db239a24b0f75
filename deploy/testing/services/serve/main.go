// Serve keeps Apache Kafka and MinIO running on loopback, for trying chunkline by hand and for
// running tests without waiting for servers to start.
//
//	serve start   start them unless they run, print their settings as shell exports, and return
//	serve stop    end them and remove their data
//	serve run     what start leaves in the background: run them until a signal comes
package main

import (
	"fmt"
	"os"
	"path/filepath"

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
