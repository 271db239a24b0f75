//go:build !unix

package executor

import "os/exec"

// killWithChildren has no process groups to use here, so a time-out ends only
// the command itself.
func killWithChildren(*exec.Cmd) {}
