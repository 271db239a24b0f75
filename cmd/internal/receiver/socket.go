package receiver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"chunkline/coordinator/api"
)

// The socket lies in a folder of its own, since a state directory that the user has made may be open to others.
const (
	socketFolder = "run"
	socketName   = "socket"
	// maxAddress is the longest name of a socket that every system takes.
	maxAddress = 103
)

// withAddress calls use with an address for the socket of a state directory. If the socket's name is too long to be
// one, the address leads through a temporary link.
func withAddress(stateDir string, use func(address string) error) error {
	folder := filepath.Join(stateDir, socketFolder)
	if address := filepath.Join(folder, socketName); len(address) <= maxAddress {
		return use(address)
	}
	detour, err := os.MkdirTemp("", "chunkline")
	if err == nil {
		defer os.RemoveAll(detour) //nolint:errcheck // it holds only the link
		folder, err = filepath.Abs(folder)
	}
	link := filepath.Join(detour, socketFolder)
	if err == nil {
		err = os.Symlink(folder, link)
	}
	if err != nil {
		return fmt.Errorf("the state directory's name is too long for a socket, and no shorter way to it can be made: %w", err)
	}
	return use(filepath.Join(link, socketName))
}

// listenLocally opens the socket. The caller holds the state directory's lock, so one that exists was left by a crash.
func listenLocally(stateDir string) (listener net.Listener, err error) {
	folder := filepath.Join(stateDir, socketFolder)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	if err := makePrivate(folder); err != nil {
		return nil, err
	}
	if err := removeSocket(stateDir); err != nil {
		return nil, err
	}
	err = withAddress(stateDir, func(address string) error {
		socket, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: address})
		if err == nil {
			socket.SetUnlinkOnClose(false) // the address may not last that long
			listener = socket
		}
		return err
	})
	return listener, err
}

func removeSocket(stateDir string) error {
	if err := os.Remove(filepath.Join(stateDir, socketFolder, socketName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Local is the state directory of a receiver on this machine.
type Local string

// Running returns the receivers that run, among those whose state directories lie in roots and are open to this user.
func Running(ctx context.Context, roots ...string) (found []Local) {
	for _, root := range roots {
		entries, _ := os.ReadDir(root) // most machines have only one of the roots
		for _, entry := range entries {
			if l := Local(filepath.Join(root, entry.Name())); l.Exists() && l.Check(ctx) == nil {
				found = append(found, l)
			}
		}
	}
	return found
}

// Exists reports whether a receiver has ever run on the directory.
func (l Local) Exists() bool {
	_, err := os.Stat(filepath.Join(string(l), ledgerFolder))
	return err == nil
}

// Group returns the receiver's consumer group, also while it is stopped. It is empty until the receiver has reached Kafka once.
func (l Local) Group() (string, error) {
	s, err := loadState(string(l))
	if s == nil {
		return "", err
	}
	return s.Group, nil
}

// Check says why the receiver cannot be reached, or returns nil.
func (l Local) Check(ctx context.Context) error {
	conn, err := l.dial(ctx, "", "")
	switch {
	case err == nil:
		return conn.Close()
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("only its own user can reach the receiver at %s: run this as that user", l)
	case !l.Exists():
		return fmt.Errorf("%s is no receiver's state directory", l)
	}
	return fmt.Errorf("the receiver at %s is not running, or its log says why it has no socket: %w", l, err)
}

// Client returns a client of the receiver.
func (l Local) Client() *api.Client { return api.NewLocalClient("receiver", l.dial) }

func (l Local) dial(ctx context.Context, _, _ string) (conn net.Conn, err error) {
	err = withAddress(string(l), func(address string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", address)
		return err
	})
	return conn, err
}
