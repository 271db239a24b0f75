package cluster

import (
	"errors"
	"sync"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	bbolterrors "go.etcd.io/bbolt/errors"
)

// database is Raft's bbolt file, which is opened again if it has lost its mapping. On Windows bbolt unmaps the file in
// order to grow it, and if the disk is full then, it fails every later call, also once there is room.
type database struct {
	options raftboltdb.Options

	mu   sync.RWMutex // is held exclusively while the file is opened again
	bolt *raftboltdb.BoltStore
}

func openDatabase(options raftboltdb.Options) (*database, error) {
	bolt, err := raftboltdb.New(options)
	return &database{options: options, bolt: bolt}, err
}

func (d *database) use(call func(*raftboltdb.BoltStore) error) error {
	d.mu.RLock()
	used, err := d.bolt, call(d.bolt)
	d.mu.RUnlock()
	if !errors.Is(err, bbolterrors.ErrInvalidMapping) {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.bolt == used {
		_ = used.Close() // it has nothing left to write
		reopened, err := raftboltdb.New(d.options)
		if err != nil {
			return err
		}
		d.bolt = reopened
	}
	return call(d.bolt)
}

func valueOf[T uint64 | []byte](d *database, call func(*raftboltdb.BoltStore) (T, error)) (value T, err error) {
	err = d.use(func(b *raftboltdb.BoltStore) (err error) {
		value, err = call(b)
		return err
	})
	return value, err
}

func (d *database) FirstIndex() (uint64, error) {
	return valueOf(d, (*raftboltdb.BoltStore).FirstIndex)
}
func (d *database) LastIndex() (uint64, error) { return valueOf(d, (*raftboltdb.BoltStore).LastIndex) }

func (d *database) GetLog(index uint64, entry *raft.Log) error {
	return d.use(func(b *raftboltdb.BoltStore) error { return b.GetLog(index, entry) })
}

func (d *database) StoreLog(entry *raft.Log) error { return d.StoreLogs([]*raft.Log{entry}) }

func (d *database) StoreLogs(entries []*raft.Log) error {
	return d.use(func(b *raftboltdb.BoltStore) error { return b.StoreLogs(entries) })
}

func (d *database) DeleteRange(first, last uint64) error {
	return d.use(func(b *raftboltdb.BoltStore) error { return b.DeleteRange(first, last) })
}

func (d *database) Get(key []byte) ([]byte, error) {
	return valueOf(d, func(b *raftboltdb.BoltStore) ([]byte, error) { return b.Get(key) })
}

func (d *database) Set(key, value []byte) error {
	return d.use(func(b *raftboltdb.BoltStore) error { return b.Set(key, value) })
}

func (d *database) GetUint64(key []byte) (uint64, error) {
	return valueOf(d, func(b *raftboltdb.BoltStore) (uint64, error) { return b.GetUint64(key) })
}

func (d *database) SetUint64(key []byte, value uint64) error {
	return d.use(func(b *raftboltdb.BoltStore) error { return b.SetUint64(key, value) })
}

func (d *database) Close() error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.bolt.Close()
}
