package services

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// ErrNotInstalled is the cause when a real server is missing from the cache folder.
var ErrNotInstalled = errors.New("not installed: run deploy/testing/services/install.sh")

// startDir is read before any test can change the working directory.
var startDir, startDirErr = os.Getwd()

// CacheDir is the folder into which install.sh puts the real servers.
func CacheDir() (string, error) {
	if dir := os.Getenv(EnvCache); dir != "" {
		return filepath.Abs(dir)
	}
	if startDirErr != nil {
		return "", startDirErr
	}
	for dir := startDir; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, ".cache"), nil
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("%s is outside the repository: set %s", startDir, EnvCache)
		}
	}
}

// installed is the full path of a file or folder of the cache.
func installed(name string) (string, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s: %w", path, ErrNotInstalled)
	}
	return path, nil
}

// makeDir creates a server's directory and returns its absolute path.
func makeDir(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return dir, os.MkdirAll(dir, 0o755)
}
