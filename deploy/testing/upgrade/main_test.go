//go:build upgrade

package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"chunkline/deploy/testing/services"
)

const (
	releasedCommit = "6ca2ab90ebcb92fe6dafce4ef2fef107dff01a9c"
	releasedFormat = 3 // of its ledger

	repository    = "../../.."
	replayPackage = "deploy/testing/upgrade/testdata/replay"
)

// release is the programs that are built from one tree.
type release struct{ name, chunkline, replay string }

// What all tests share.
var (
	released, current release
	servers           *services.Set
)

func TestMain(m *testing.M) {
	if err := runAll(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runAll(m *testing.M) (err error) {
	scratch, err := os.MkdirTemp("", "chunkline-upgrade-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	tree := filepath.Join(scratch, "tree")
	if err := extractRelease(ctx, tree); err != nil {
		return err
	}
	if released, err = build(ctx, "released", tree, scratch); err != nil {
		return err
	}
	if current, err = build(ctx, "current", repository, scratch); err != nil {
		return err
	}
	if servers, err = services.Start(ctx, scratch); err != nil {
		return err
	}
	defer servers.Stop()
	m.Run()
	return nil
}

// extractRelease writes the released commit's files to tree, and adds the replay program.
func extractRelease(ctx context.Context, tree string) error {
	if err := os.CopyFS(filepath.Join(tree, replayPackage), os.DirFS(filepath.Join(repository, replayPackage))); err != nil {
		return err
	}
	// The release exported its ledger under another name.
	program := filepath.Join(tree, replayPackage, "main.go")
	source, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	if err := os.WriteFile(program, bytes.ReplaceAll(source, []byte("ledgertest"), []byte("ledger")), 0o644); err != nil {
		return err
	}
	if err := execute(ctx, repository, "git", "archive", "--output", tree+".tar", releasedCommit); err != nil {
		return fmt.Errorf("the checkout must have commit %s, which a shallow clone gets with git fetch --unshallow: %w", releasedCommit, err)
	}
	return execute(ctx, tree, "tar", "-xf", tree+".tar")
}

func build(ctx context.Context, name, tree, scratch string) (release, error) {
	dir := filepath.Join(scratch, name)
	err := execute(ctx, tree, "go", "build", "-buildvcs=false", "-o", dir+"/", "./cmd/chunkline", "./"+replayPackage)
	return release{name, filepath.Join(dir, "chunkline"), filepath.Join(dir, "replay")}, err
}

func execute(ctx context.Context, dir, program string, args ...string) error {
	command := exec.CommandContext(ctx, program, args...)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}
