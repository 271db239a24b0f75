//go:build !linux

package wan

import (
	"errors"
	"os/exec"
)

// FarAddress is where a program at the far end can listen.
const FarAddress = ""

var errNoNamespaces = errors.New("only Linux has network namespaces")

// Path cannot be opened on this system.
type Path struct{}

func Isolate(*exec.Cmd)              {}
func StartLoopback() error           { return errNoNamespaces }
func Open(Shape) (*Path, error)      { return nil, errNoNamespaces }
func (*Path) Enter() []string        { return nil }
func (*Path) Bypass(...string) error { return errNoNamespaces }
func (*Path) Close() error           { return nil }
