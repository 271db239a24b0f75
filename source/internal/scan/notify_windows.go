package scan

import (
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/windows"
)

const watchedChanges = windows.FILE_NOTIFY_CHANGE_FILE_NAME | windows.FILE_NOTIFY_CHANGE_DIR_NAME |
	windows.FILE_NOTIFY_CHANGE_ATTRIBUTES | windows.FILE_NOTIFY_CHANGE_SIZE | windows.FILE_NOTIFY_CHANGE_LAST_WRITE

// notifications says that names have changed, but not when a file is closed. It watches the whole tree through one
// handle. Package fsnotify takes one for each directory, and Windows lets no program rename a directory that has an
// open handle below it.
type notifications struct {
	root   string
	handle func(change)
	watch  *treeWatch // nil until the root has been added

	mu   sync.Mutex
	dirs map[string]struct{} // the names in the tree whose entries are reported
}

// treeWatch is the open root, and the read of its changes that is under way.
type treeWatch struct {
	system  windows.Handle
	id      fileID
	ended   chan struct{}
	request windows.Overlapped
	buf     []byte

	mu      sync.Mutex // keeps a read from beginning after the last one was cancelled
	stopped bool
}

// openNotifications calls handle with each change until close.
func openNotifications(root string, handle func(change)) (*notifications, error) {
	return &notifications{root: root, handle: handle, dirs: map[string]struct{}{}}, nil
}

// add begins the watch when it is given the root, and begins it again if the drive has been away or the root replaced.
func (s *notifications) add(dir string) (err error) {
	s.mu.Lock()
	s.dirs[dir] = struct{}{}
	s.mu.Unlock()
	if dir != "." || s.watch != nil && s.watch.follows(s.root) {
		return nil
	}
	s.close()
	if s.watch, err = openTreeWatch(s.root); err != nil {
		return err
	}
	go s.watch.read(s.translate, func() { s.handle(change{op: opOverflow}) })
	return nil
}

func (s *notifications) translate(action uint32, given string) {
	name, isDir := listedAs(s.root, given)
	s.mu.Lock()
	_, wasDir := s.dirs[name]
	if wasDir && !isDir && action != windows.FILE_ACTION_MODIFIED {
		maps.DeleteFunc(s.dirs, func(dir string, _ struct{}) bool { return within(dir, name) })
	}
	_, reported := s.dirs[path.Dir(name)]
	s.mu.Unlock()
	// A change within a directory has a notification of its own.
	if reported && (!isDir || action != windows.FILE_ACTION_MODIFIED) {
		s.handle(change{name: name})
	}
}

// listedAs returns a name as a listing of the tree has it, as far as it exists. A notification may give a short name
// such as REPORT~1.PDF, or the case that a name had before, and the file would then be sent under two paths.
func listedAs(root, given string) (name string, isDir bool) {
	name = "."
	for segment := range strings.SplitSeq(given, `\`) {
		var entry windows.Win32finddata
		wide, err := windows.UTF16PtrFromString(filepath.Join(root, name, segment))
		if err == nil {
			var search windows.Handle
			if search, err = windows.FindFirstFile(wide, &entry); err == nil {
				segment = windows.UTF16ToString(entry.FileName[:])
				_ = windows.FindClose(search) // the handle is valid
			}
		}
		name, isDir = path.Join(name, segment), err == nil && entry.FileAttributes&windows.FILE_ATTRIBUTE_DIRECTORY != 0
	}
	return name, isDir
}

func (s *notifications) close() {
	if s.watch != nil {
		s.watch.stop()
		s.watch = nil
	}
}

// openTreeWatch returns once changes are being collected.
func openTreeWatch(root string) (*treeWatch, error) {
	wide, err := windows.UTF16PtrFromString(root)
	if err != nil {
		return nil, err
	}
	w := &treeWatch{ended: make(chan struct{}), buf: make([]byte, 64<<10)} // which is the most that a share takes
	const flags = windows.FILE_FLAG_BACKUP_SEMANTICS | windows.FILE_FLAG_OVERLAPPED
	if w.system, err = windows.CreateFile(wide, windows.FILE_LIST_DIRECTORY|windows.FILE_READ_ATTRIBUTES, shareAll, nil, windows.OPEN_EXISTING, flags, 0); err != nil {
		return nil, err
	}
	if w.request.HEvent, err = windows.CreateEvent(nil, 1, 0, nil); err != nil {
		return nil, errors.Join(err, windows.CloseHandle(w.system))
	}
	if w.id, err = directoryID(w.system); err == nil {
		err = w.ask()
	}
	if err != nil {
		w.release()
		return nil, err
	}
	return w, nil
}

// fileID tells a file or directory from all others.
type fileID struct{ volume, high, low uint32 }

func directoryID(dir windows.Handle) (fileID, error) {
	var info windows.ByHandleFileInformation
	err := windows.GetFileInformationByHandle(dir, &info)
	return fileID{info.VolumeSerialNumber, info.FileIndexHigh, info.FileIndexLow}, err
}

// follows reports whether the watch still works, and is of the directory that has the name.
func (w *treeWatch) follows(root string) bool {
	select {
	case <-w.ended:
		return false
	default:
	}
	dir, err := openShared(root, windows.FILE_READ_ATTRIBUTES, shareAll)
	if err != nil {
		return false
	}
	defer dir.Close()
	id, err := directoryID(windows.Handle(dir.Fd()))
	return err == nil && id == w.id
}

// ask begins a read of the next changes.
func (w *treeWatch) ask() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return os.ErrClosed
	}
	return windows.ReadDirectoryChanges(w.system, &w.buf[0], uint32(len(w.buf)), true, watchedChanges, nil, &w.request, 0)
}

// read reports changes until the watch is stopped or fails. It then lets the root go, which may be waiting to be deleted.
func (w *treeWatch) read(changed func(action uint32, name string), lost func()) {
	defer close(w.ended)
	defer w.release()
	for {
		var n uint32
		switch err := windows.GetOverlappedResult(w.system, &w.request, &n, true); {
		case errors.Is(err, windows.ERROR_NOTIFY_ENUM_DIR), err == nil && n == 0:
			lost()
		case err != nil:
			return // scans go on, and the next one begins another watch
		default:
			eachChange(w.buf[:n], changed)
		}
		if w.ask() != nil {
			return
		}
	}
}

// eachChange reads FILE_NOTIFY_INFORMATION records: the distance to the next, an action, the name's size and the name.
func eachChange(records []byte, changed func(action uint32, name string)) {
	for {
		field := func(i int) uint32 { return binary.LittleEndian.Uint32(records[4*i:]) }
		name := make([]uint16, field(2)/2)
		for i := range name {
			name[i] = binary.LittleEndian.Uint16(records[12+2*i:])
		}
		if changed(field(1), windows.UTF16ToString(name)); field(0) == 0 {
			return
		}
		records = records[field(0):]
	}
}

func (w *treeWatch) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	_, _ = windows.CloseHandle(w.system), windows.CloseHandle(w.request.HEvent) // both are valid
}

func (w *treeWatch) stop() {
	w.mu.Lock()
	if !w.stopped {
		w.stopped = true
		_ = windows.CancelIoEx(w.system, nil) // there may be no read to cancel
	}
	w.mu.Unlock()
	<-w.ended
}
