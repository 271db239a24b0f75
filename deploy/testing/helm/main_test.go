//go:build helm

package helm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

const patience = 3 * time.Minute

// What all tests share.
var (
	chart   string
	tools   string // the folder of Helm, etcd and the programs of Kubernetes
	program string
	plane   *controlPlane
)

func TestMain(m *testing.M) {
	if err := runAll(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runAll(m *testing.M) (err error) {
	cache, err := services.CacheDir()
	if err != nil {
		return err
	}
	tools = filepath.Join(cache, "kubernetes", "bin")
	if _, err := os.Stat(tools); err != nil {
		return fmt.Errorf("%w: run deploy/testing/services/install.sh helm", err)
	}
	if chart, err = filepath.Abs("../../helm/chunkline"); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "chunkline-helm-")
	if err != nil {
		return err
	}
	plane = &controlPlane{ProcessGroup: rig.ProcessGroup{Dir: scratch}}
	defer func() { err = errors.Join(err, plane.Close(), os.RemoveAll(scratch)) }()

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	var group errgroup.Group
	group.Go(func() error { return plane.start(ctx) })
	group.Go(func() (err error) {
		program, err = rig.Build(ctx, scratch, "chunkline", false)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	m.Run()
	return nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func await(t *testing.T, group *rig.ProcessGroup, what string, condition func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	check(t, group.Await(ctx, what, condition))
}
