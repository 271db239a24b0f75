package storage

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
)

// SmallFile is the size below which a file is written without asking for room first.
const SmallFile = 1 << 20

// maxHeadroom bounds the sixteenth of a disk that unfinished files leave to small ones.
const maxHeadroom = 32 << 20

// Disk is a Target whose space can run out.
type Disk interface {
	// Room fails, with an error for which Full is true, unless an unfinished file can take
	// size more bytes and still leave room for small files.
	Room(size int64) error
}

// StagingDisk is a Staging whose space can run out.
type StagingDisk interface {
	// Admit fails as Disk.Room does, unless size is 0. It fails with Refused if more users
	// could read the file's segments than could read the file at its sender.
	Admit(f File, size int64) error
	// Allocated returns the space that a segment takes, without its holes.
	Allocated(name string) (int64, error)
	// InDestination reports whether merged files take their space from the same disk.
	InDestination() bool
}

// Room implements Disk.
func (d *Directory) Room(size int64) error {
	root, err := d.enter()
	if err != nil {
		return err
	}
	defer root.Close()
	return roomToStage(root, size)
}

func roomToStage(root *os.Root, size int64) error {
	free, total := diskSpace(root)
	if need := size + min(total/16, maxHeadroom); total > 0 && free < need {
		return unavailable("stage the file", noSpace(need, free))
	}
	return nil
}

func noSpace(need, free int64) error {
	return fmt.Errorf("%w: it needs %s, and %s is free", syscall.ENOSPC, humanize.IBytes(uint64(need)), humanize.IBytes(uint64(free)))
}

// reserve claims a draft's space, so that one which will not fit fails before it is read
// from staging, and does not keep the disk full for others meanwhile.
func reserve(root *os.Root, file *os.File, w Write) error {
	need := w.Size - w.Holes
	if need < SmallFile {
		return nil
	}
	// An allocation that fails may first take all the space that there is.
	if free, total := diskSpace(root); total > 0 && free < need {
		return noSpace(need, free)
	}
	if w.Holes > 0 {
		return nil // it is not known where its data lies
	}
	return allocate(file, w.Size)
}

func (s directoryStaging) Admit(f File, size int64) error {
	const op = "stage the file"
	root, err := s.enter()
	if err != nil {
		return err
	}
	defer root.Close()
	// On a mount with fixed modes, a segment gets the same as the marker.
	marker, err := root.Lstat(markerFile)
	if err == nil {
		err = makePrivate(root, s.folder+"/_")
	}
	if err != nil {
		return unavailable(op, err)
	}
	if err := checkReaders(root, s.folder+"/_", marker.Mode(), f); err != nil {
		return ofPath(op, err)
	}
	if size == 0 {
		return nil
	}
	return roomToStage(root, size)
}

func (s directoryStaging) InDestination() bool { return strings.HasPrefix(s.folder, ownFolder+"/") }

func (s directoryStaging) Allocated(name string) (int64, error) {
	root, err := s.enter()
	if err != nil {
		return 0, err
	}
	defer root.Close()
	info, err := root.Lstat(s.folder + "/" + name)
	if err != nil {
		return 0, unavailable("stat segment", err)
	}
	return allocated(info), nil
}
