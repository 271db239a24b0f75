//go:build !linux

package services

import "os/exec"

// dieWithParent has no means here: a child outlives a parent that is killed.
func dieWithParent(*exec.Cmd) {}
