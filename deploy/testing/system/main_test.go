package system

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// What all tests share.
var (
	scratch string
	program string
	servers *services.Set
)

func TestMain(m *testing.M) {
	if err := runAll(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runAll(m *testing.M) (err error) {
	// The tests mostly wait, so more of them run at once than there are cores. -parallel still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		return err
	}
	flag.Parse()
	if scratch, err = os.MkdirTemp("", "chunkline-system-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	if program, err = rig.Build(ctx, scratch, "chunkline", rig.Racing()); err != nil {
		return err
	}
	if servers, err = services.Start(ctx, scratch); err != nil {
		return err
	}
	defer servers.Stop()
	m.Run()
	return nil
}
