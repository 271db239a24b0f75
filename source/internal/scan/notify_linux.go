package scan

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// operations are the events that are asked for, each with what it means.
var operations = map[uint32]operation{
	unix.IN_ATTRIB: opOther, unix.IN_CREATE: opCreate, unix.IN_MODIFY: opWrite, unix.IN_CLOSE_WRITE: opClose,
	unix.IN_DELETE: opRemove, unix.IN_MOVED_FROM: opMoveFrom, unix.IN_MOVED_TO: opMoveTo,
	unix.IN_DELETE_SELF: opRemove, unix.IN_MOVE_SELF: opMoveFrom,
}

// notifications reads inotify directly, since package fsnotify does not pass on IN_CLOSE_WRITE or tell a rename
// from a creation.
type notifications struct {
	root    string
	fd      int
	file    *os.File // of fd, so that closing it ends a read
	mask    uint32
	reading sync.WaitGroup

	mu   sync.Mutex
	dirs map[int]string // names in the tree, by watch descriptor
}

// openNotifications calls handle with each change until close.
func openNotifications(root string, handle func(change)) (*notifications, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if errors.Is(err, unix.EMFILE) {
		return nil, errors.New("the user's inotify instances, or else the process's file descriptors, are used up; raise the sysctl fs.inotify.max_user_instances and restart the watcher")
	} else if err != nil {
		return nil, fmt.Errorf("inotify: %w", err)
	}
	// Without IN_EXCL_UNLINK, the closing of a removed file would seem to be that of its successor.
	s := &notifications{root: root, fd: fd, file: os.NewFile(uintptr(fd), "inotify"), mask: unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK, dirs: map[int]string{}}
	for event := range operations {
		s.mask |= event
	}
	s.reading.Go(func() { s.read(handle) })
	return s, nil
}

func (s *notifications) add(dir string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	watch, err := unix.InotifyAddWatch(s.fd, filepath.Join(s.root, dir), s.mask)
	if errors.Is(err, unix.ENOSPC) {
		return fmt.Errorf("the user's inotify watches are used up after %d directories; raise the sysctl fs.inotify.max_user_watches and restart the watcher", len(s.dirs))
	} else if err != nil {
		return fmt.Errorf("inotify: %w", err)
	}
	s.dirs[watch] = dir
	return nil
}

func (s *notifications) read(handle func(change)) {
	buf := make([]byte, 64<<10)
	for {
		n, err := s.file.Read(buf)
		if err != nil {
			handle(change{op: opOverflow})
			return
		}
		// Each event is a struct inotify_event, and a name that is padded with zeros.
		for rest := buf[:n]; len(rest) >= unix.SizeofInotifyEvent; {
			field := func(i int) uint32 { return binary.NativeEndian.Uint32(rest[4*i:]) }
			end := unix.SizeofInotifyEvent + int(field(3))
			if c, ok := s.translate(int(int32(field(0))), field(1), unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end])); ok {
				c.cookie = field(2)
				handle(c)
			}
			rest = rest[end:]
		}
	}
}

// translate returns the change that an event stands for, if any, and keeps the watches in step with it.
func (s *notifications) translate(watch int, mask uint32, base string) (change, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dir, watched := s.dirs[watch]
	switch {
	case mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) != 0:
		return change{op: opOverflow}, true
	case mask&unix.IN_IGNORED != 0:
		delete(s.dirs, watch)
		return change{}, false
	case !watched, base == "" && dir != ".": // the watch of a directory's parent reports on it too
		return change{}, false
	}
	c := change{name: path.Join(dir, base), op: operations[mask&^unix.IN_ISDIR], isDir: mask&unix.IN_ISDIR != 0 || base == ""}
	if c.isDir && c.op == opMoveFrom { // its watches would go on reporting under the old names
		for watch, dir := range s.dirs {
			if within(dir, c.name) {
				delete(s.dirs, watch)
				s.remove(watch)
			}
		}
	}
	return c, true
}

// remove goes through the file, since close may be running.
func (s *notifications) remove(watch int) {
	if conn, err := s.file.SyscallConn(); err == nil {
		// The system has removed the watch already if the directory is deleted.
		_ = conn.Control(func(fd uintptr) { _, _ = unix.InotifyRmWatch(int(fd), uint32(watch)) })
	}
}

func (s *notifications) close() {
	s.file.Close()
	s.reading.Wait()
}
