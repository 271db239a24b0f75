package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"
)

// ErrDamaged means that the journal's file cannot be made sense of.
var ErrDamaged = errors.New("is damaged")

func damaged(cause error) error {
	return fmt.Errorf("%w (%w); remove it and run the command again, which sends the files afresh", ErrDamaged, cause)
}

// database wraps a bbolt file so that corruption is returned as an error. bbolt itself trusts the pages that it
// maps: it panics on a corrupt one, and faults on one that is missing.
type database struct {
	bolt *bbolt.DB
	file *os.File // the one that bolt has open

	// A panic may leave bbolt's locks held, so nothing calls bolt once broken is
	// set. Writers queue at writing instead of inside bbolt, so that they see it.
	broken  atomic.Pointer[error]
	writing sync.Mutex
}

// openDatabase fails with ErrLocked if another process holds the file.
func openDatabase(name string, readOnly bool) (*database, error) {
	if !readOnly {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			return nil, err
		}
	}
	d := &database{}
	options := &bbolt.Options{
		Timeout: lockTimeout, ReadOnly: readOnly, NoStatistics: true,
		OpenFile: func(name string, flag int, perm fs.FileMode) (_ *os.File, err error) {
			d.file, err = os.OpenFile(name, flag, perm)
			return d.file, err
		},
	}
	err := d.guard(func() (err error) {
		d.bolt, err = bbolt.Open(name, 0o600, options)
		switch {
		case err == nil:
			return d.bolt.View(d.checkLength)
		case errors.Is(err, bbolterrors.ErrTimeout):
			return ErrLocked
		case errors.As(err, new(*fs.PathError)), errors.As(err, new(syscall.Errno)):
			return err
		}
		return damaged(err) // not all of bbolt's complaints about a header have a type
	})
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

// checkLength finds a file that was cut short, also where the next transactions
// would not touch the missing pages.
func (d *database) checkLength(tx *bbolt.Tx) error {
	info, err := d.file.Stat()
	if err == nil && info.Size() < tx.Size() {
		return damaged(fmt.Errorf("it has %d of its %d bytes", info.Size(), tx.Size()))
	}
	return err
}

func (d *database) view(body func(*bbolt.Tx) error) error {
	return d.guard(func() error { return d.bolt.View(body) })
}

func (d *database) update(body func(*bbolt.Tx) error) error {
	d.writing.Lock()
	defer d.writing.Unlock()
	return d.guard(func() error { return d.bolt.Update(body) })
}

// guard makes a call into bbolt, and turns a panic or a fault into ErrDamaged.
func (d *database) guard(call func() error) (err error) {
	if earlier := d.broken.Load(); earlier != nil {
		return *earlier
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			if _, fault := cause.(interface{ Addr() uintptr }); fault {
				cause = "a page lies beyond its end, or cannot be read"
			}
			failure := damaged(fmt.Errorf("%v", cause))
			d.broken.Store(&failure)
			err = failure
		}
	}()
	return call()
}

// close releases the file. A broken database keeps its mapping, which only bbolt
// could remove.
func (d *database) close() error {
	switch {
	case d.broken.Load() != nil:
		return errors.Join(unlock(d.file), d.file.Close())
	case d.bolt != nil:
		return d.bolt.Close()
	}
	return nil
}
