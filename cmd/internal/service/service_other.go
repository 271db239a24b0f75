//go:build !windows

package service

import (
	"context"
	"errors"
)

var errNotWindows = errors.New("services are for Windows; on Linux use the systemd units, as docs/cluster/deployment.md describes")

func Install(context.Context, Spec) error        { return errNotWindows }
func Uninstall(context.Context, string) error    { return errNotWindows }
func Run(context.Context, string, Command) error { return errNotWindows }
