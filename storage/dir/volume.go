package dir

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// wholeSyncFrom is the fewest syncs that one sync of the whole file system takes the place of.
	wholeSyncFrom = 8
	// That is waited for about as long as the single syncs would take on a fast disk.
	wholeSyncWait, wholeSyncWaitEach = 50 * time.Millisecond, 2 * time.Millisecond
)

// volume is what all batches share for as long as the directory's path leads to the same directory. It holds
// nothing open. A call that hangs in one mount so holds up nothing in the mount that replaces it.
type volume struct {
	info fs.FileInfo

	syncs    rounds[*syncRequest]
	listings rounds[*listing]
	anchors  anchors
	// naming is held while a draft is created or renamed. The kernel admits one at a time, and would have the others spin.
	naming sync.Mutex
	// crowded is set while syncs of the whole file system are not worth trying.
	crowded atomic.Bool
}

func (d *Directory) volumeOf(info fs.FileInfo) *volume {
	for {
		v := d.volume.Load()
		if v != nil && os.SameFile(v.info, info) {
			return v
		}
		d.volume.CompareAndSwap(v, &volume{info: info})
	}
}

// syncRequest is for a file or a folder, both of which the caller keeps open.
type syncRequest struct {
	batch  *batch
	file   *os.File
	folder *folder
	err    error
}

// syncFile makes a small file durable, together with whatever else is waiting for that.
func (b *batch) syncFile(file *os.File) error {
	r := &syncRequest{batch: b, file: file}
	b.volume.syncs.share(r, b.volume.sync)
	return r.err
}

// syncFolder makes the names in a folder durable, and those of the folders above it.
func (b *batch) syncFolder(f *folder) error {
	r := &syncRequest{batch: b, folder: f}
	b.volume.syncs.share(r, b.volume.sync)
	return r.err
}

// syncAbove is syncFolder for the folder that a path has now. It skips one that has not changed since it was last
// synced here, so that the stats of a whole tree cost one sync for each folder.
func (b *batch) syncAbove(name string) error {
	f, err := b.above(name)
	if errors.Is(err, errInTheWay) { // as for a folder that the file system lists in another case than it was asked for
		return syncFolder(b.root, parentOf(name))
	} else if err != nil {
		return err
	}
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	changed, dated := changeTime(info)
	if dated && b.volume.anchors.syncedAsOf(f.name, info, changed) {
		return nil
	}
	atRest := dated && time.Since(changed) > settled // so any later change moves that time
	if err = b.syncFolder(f); err == nil && atRest {
		b.volume.anchors.put(f.name, anchor{inode(info), changed})
	}
	return err
}

func (v *volume) sync(requests []*syncRequest) {
	if len(requests) >= wholeSyncFrom && v.syncWhole(requests[0].batch.root, len(requests)) {
		for _, r := range requests {
			if r.file != nil {
				r.err = writeError(r.file)
			} else {
				v.anchors.add(r.folder.name, r.folder.info)
			}
		}
		return
	}
	var folders syncedFolders
	var syncing sync.WaitGroup
	each := func(r *syncRequest) {
		if r.file != nil {
			r.err = r.file.Sync()
		} else if r.err = folders.sync(r.folder.root, r.folder.name, r.folder.info); r.err == nil {
			r.err = v.syncWayTo(r.batch.root, r.folder, &folders)
		}
	}
	for _, r := range requests[1:] {
		syncing.Go(func() { each(r) })
	}
	each(requests[0])
	syncing.Wait()
}

// syncWhole reports whether it has synced the whole file system in time. That writes neighbouring files and their
// inodes together, but also all that other programs have left unsynced. If it is slow, it is not tried again
// until as long after its end as it has taken.
func (v *volume) syncWhole(root *os.Root, inPlaceOf int) bool {
	if v.crowded.Load() {
		return false
	}
	syncAll := prepareWholeSync(root)
	if syncAll == nil {
		return false
	}
	began, done := time.Now(), make(chan bool, 1)
	go func() { done <- syncAll() == nil }() // a failure may be that of another program's file, and the single syncs then tell
	select {
	case synced := <-done:
		return synced
	case <-time.After(wholeSyncWait + time.Duration(inPlaceOf)*wholeSyncWaitEach):
	}
	v.crowded.Store(true)
	go func() {
		<-done
		time.AfterFunc(time.Since(began), func() { v.crowded.Store(false) })
	}()
	return false
}

// syncWayTo makes the names of a folder and of those above it durable, unless they are known to be. Whoever has created
// them may not have got that far, or may have died.
func (v *volume) syncWayTo(root *os.Root, f *folder, synced *syncedFolders) error {
	if f.name == "." || v.anchors.has(f.name, f.info) {
		return nil
	}
	var way []level
	_, err := walk{check: func(l level) error {
		if way = append(way, l); v.anchors.has(l.name, l.info) {
			return nil
		}
		info, err := l.parent.Stat(".")
		if err != nil {
			return err
		}
		return synced.sync(l.parent, parentOf(l.name), info)
	}}.above(root, f.name+"/_")
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errInTheWay) { // a consumer has taken the folder
		return nil
	}
	if err == nil && os.SameFile(way[len(way)-1].info, f.info) {
		for _, l := range way {
			v.anchors.add(l.name, l.info)
		}
	}
	return err
}

// syncedFolders has each folder synced once in a round.
type syncedFolders struct{ syncs sync.Map }

func (s *syncedFolders) sync(folder *os.Root, name string, info fs.FileInfo) error {
	type key struct {
		name  string
		inode uint64
	}
	once, _ := s.syncs.LoadOrStore(key{name, inode(info)}, sync.OnceValue(func() error { return syncFolder(folder, ".") }))
	return once.(func() error)()
}
