package dir

import (
	"fmt"
	"os"
	"syscall"

	"github.com/dustin/go-humanize"

	"chunkline/storage"
)

const opStage = "stage the file"

// maxHeadroom bounds the sixteenth of a disk that unfinished files leave to small ones.
const maxHeadroom = 32 << 20

func (d *Directory) Room(size int64) error {
	return d.within(opStage, func(root *os.Root) error { return roomToStage(root, size) })
}

func roomToStage(root *os.Root, size int64) error {
	free, total := diskSpace(root)
	if need := size + min(total/16, maxHeadroom); total > 0 && free < need {
		return unavailable(opStage, noSpace(need, free))
	}
	return nil
}

func noSpace(need, free int64) error {
	return fmt.Errorf("%w: it needs %s, and %s is free", syscall.ENOSPC, humanize.IBytes(uint64(need)), humanize.IBytes(uint64(free)))
}

// reserve claims a draft's space, so that one which will not fit fails before it is read
// from staging, and does not keep the disk full for others meanwhile.
func reserve(root *os.Root, file *os.File, w storage.Write) error {
	need := w.Size - w.Holes
	if need < storage.SmallFile {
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

func (s staging) Admit(f storage.File, size int64) error {
	return s.within(opStage, func(root *os.Root) error {
		// On a mount with fixed modes, a segment gets the same as the marker.
		marker, err := root.Lstat(markerFile)
		if err != nil {
			return err
		}
		if err := makePrivate(root, s.folder+"/_"); err != nil {
			return err
		}
		if err := checkReaders(root, s.folder+"/_", marker.Mode(), f); err != nil {
			return ofPath(opStage, err)
		}
		if size == 0 {
			return nil
		}
		return roomToStage(root, size)
	})
}

func (s staging) Allocated(name string) (size int64, known bool) {
	root, err := s.enter()
	if err != nil {
		return 0, false
	}
	defer root.Close()
	info, err := root.Lstat(s.folder + "/" + name)
	if err != nil {
		return 0, false
	}
	return allocated(info), true
}
