package receiver

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"chunkline/cmd/internal/config"
	"chunkline/source/chunk"
	storedir "chunkline/storage/dir"
)

const (
	ledgerFolder = "ledger"
	stateFile    = "receiver.json"
	stateFormat  = 1
)

// state is what a receiver fixes at its first start, and keeps beside its ledger.
type state struct {
	Format int `json:"chunkline"`
	// Group is the consumer group, unless --group names another.
	Group string `json:"group"`
	// FirstOffsets has, under --from now, where each partition ended at the destination's first start.
	// Any other partition is read from its beginning.
	FirstOffsets map[string]map[int32]int64 `json:"first_offsets,omitempty"`
}

// makeStateDir creates the state directory, given the destination if that is a directory.
func makeStateDir(dir, dest string) error {
	if within, err := filepath.Rel(resolve(dest), resolve(dir)); dest != "" && err == nil && filepath.IsLocal(within) {
		// A sender could otherwise replace the ledger, by sending a file of its name.
		own := filepath.Join(dest, chunk.Reserved)
		if !strings.HasPrefix(filepath.ToSlash(within), chunk.Reserved+"/") {
			return config.Usagef("--state-dir: %s is among the delivered files: put it outside %s", dir, dest)
		}
		// The destination must not become private along with the state directory.
		if err := os.MkdirAll(own, 0o777); err != nil {
			return fmt.Errorf("prepare the destination: %w", err)
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("--state-dir: %w", err)
	}
	return nil
}

// resolve follows the links in as much of a path as exists.
func resolve(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(resolve(parent), filepath.Base(name))
	}
	return name
}

// loadState returns nil for a receiver that has never started.
func loadState(dir string) (*state, error) {
	name := filepath.Join(dir, stateFile)
	text, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var s state
	err = json.Unmarshal(text, &s)
	switch {
	case s.Format > stateFormat:
		return nil, fmt.Errorf("%s has format %d and this release reads %d: upgrade chunkline", name, s.Format, stateFormat)
	case err != nil || s.Format != stateFormat || s.Group == "":
		return nil, fmt.Errorf("%s is damaged: remove the state directory, and the receiver reads the topic again", name)
	}
	return &s, nil
}

// newState names a group that no other receiver has, so that each gets every file.
func newState(host string) *state {
	return &state{Format: stateFormat, Group: fmt.Sprintf("chunkline-%s-%s", host, strings.ToLower(rand.Text()[:8]))}
}

// save replaces the file in one step.
func (s *state) save(dir string) error {
	name := filepath.Join(dir, stateFile)
	file, err := os.Create(name + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(s), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), name); err != nil {
		return err
	}
	// Were the file lost in a power cut, the receiver would take another group.
	return storedir.SyncNames(dir)
}
