// Package service runs a command of chunkline's under the service control manager of Windows, with its log in the
// event log.
package service

import (
	"context"
	"io"
)

// Spec describes a service.
type Spec struct {
	// Name is also the source of its events.
	Name        string
	Description string
	// Account needs no password. If it is empty, the service gets a virtual account of its own.
	Account string
	// Args are those with which Windows starts this program, which must then call Run.
	Args []string
}

// Command is what a service does until ctx ends. It writes each record of its log in one call, and returns its exit status.
type Command func(ctx context.Context, log io.Writer) int
