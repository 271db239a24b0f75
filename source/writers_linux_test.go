package source_test

import (
	"bytes"
	"os"
	"sync"
	"syscall"
	"testing"

	"chunkline/source"
	"chunkline/source/event"
)

// mapping writes to a file through memory. Its pages are dirty from the start, so
// no later write moves a timestamp unless the kernel has flushed them meanwhile.
type mapping struct {
	memory []byte
	close  func()
}

// mapFile fills a file with A. Only the mapping keeps the file open.
func (r *rig) mapFile(name string) mapping {
	file, err := os.OpenFile(r.local(name), os.O_RDWR, 0)
	r.must(err)
	defer file.Close()
	info, err := file.Stat()
	r.must(err)
	memory, err := syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	r.must(err)
	m := mapping{memory, sync.OnceFunc(func() { r.must(syscall.Munmap(memory)) })}
	r.Cleanup(m.close)
	m.fill('A', len(memory))
	return m
}

// fill overwrites the first n bytes, and returns the whole content.
func (m mapping) fill(letter byte, n int) []byte {
	copy(m.memory, bytes.Repeat([]byte{letter}, n))
	return bytes.Clone(m.memory)
}

const mappedSize = 1 << 20

func TestWatchSendsWhatAMappingHeldWhenItWasClosed(t *testing.T) {
	for name, stopped := range map[string]bool{"while watching": false, "while stopped": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.write("changing", mappedSize)
			r.write("finished", mappedSize)
			changing, finished := r.mapFile("changing"), r.mapFile("finished")
			half, whole := changing.fill('B', mappedSize/2), finished.fill('C', mappedSize)
			r.cfg.MaxWait = 2 * quiet
			watcher := r.watchAll()
			r.awaitSent(2)
			if stopped {
				r.must(watcher.stop())
			}
			final := changing.fill('B', mappedSize)
			finished.close()
			changing.close()
			if stopped {
				r.watchAll()
			}
			r.rescan()
			r.awaitSent(3)
			r.sendMarker()
			received := r.received()
			r.expect(received["changing"], half, final)
			r.expect(received["finished"], whole)
		})
	}
}

func TestFileIsNotTakenBeforeItsWriterHasFinished(t *testing.T) {
	r := newAnswering(t)
	r.write("f", mappedSize)
	writer := r.mapFile("f")
	half := writer.fill('B', mappedSize/2)
	r.watchWith(source.WatchConfig{After: source.Delete, MaxWait: 2 * quiet})
	r.tell(0, event.TypePublished, "a", r.sent(1))
	r.await("word that the file stays", func() bool { return r.logged("stays until it is no longer open for writing") })

	final := writer.fill('B', mappedSize)
	writer.close()
	r.rescan()
	second := r.sent(2)
	if !r.exists("f") {
		t.Fatal("the file went before its final content was published")
	}
	r.tell(0, event.TypePublished, "a", second)
	r.awaitListing()
	r.expect(r.received()["f"], half, final)
}

func TestFileOpenedAfterItWasSentStaysUntilItIsClosed(t *testing.T) {
	r := newAnswering(t)
	data := r.write("f", 10)
	r.watchWith(source.WatchConfig{After: source.Delete})
	sent := r.sent(1)
	writer, err := os.OpenFile(r.local("f"), os.O_WRONLY, 0)
	r.must(err)
	r.tell(0, event.TypePublished, "a", sent)
	r.await("word that the file stays", func() bool { return r.logged("stays until it is no longer open for writing") })
	r.awaitListing("f")

	r.must(writer.Close())
	r.rescan()
	r.awaitListing()
	r.expect(r.received()["f"], data)
}

// stallMapped is stall for a file that is mapped, and full of A, from before the send. MaxWait releases it.
func (r *rig) stallMapped() (writer mapping, sender job, release func()) {
	r.cfg.MaxWait = quiet
	_, sender, release = r.stall("f", func() job {
		writer = r.mapFile("f")
		return r.sendAll()
	})
	return writer, sender, release
}

func TestSendFailsIfAMappingChangesTheFile(t *testing.T) {
	for name, change := range map[string]func(mapping){
		"all of it":           func(m mapping) { m.fill('B', len(m.memory)) },
		"a byte already sent": func(m mapping) { m.fill('B', 1) },
		"and is then closed":  func(m mapping) { m.fill('B', len(m.memory)); m.close() },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			writer, sender, release := r.stallMapped()
			change(writer)
			release()
			r.mentions(sender.wait(), "1 of 1 files not sent")
			r.mentions(r.results[0].Err, "changed while it was being sent")
			r.expect(r.received()["f"], nil)
		})
	}
}

func TestSendTakesAnOpenFileThatDoesNotChange(t *testing.T) {
	r := newRig(t)
	writer, sender, release := r.stallMapped()
	release()
	r.must(sender.wait())
	r.expect(r.received()["f"], writer.memory)
	if !r.logged("open for writing") {
		t.Error("the log does not say that the file may be unfinished")
	}
}

func TestSendDoesNotResumeAFileThatHadAWriter(t *testing.T) {
	r := newRig(t)
	writer, first, release := r.stallMapped()
	r.mentions(first.stop(), "canceled")
	release()
	final := writer.fill('B', len(writer.memory))
	writer.close()
	r.must(r.sendAll().wait())
	r.expect(r.received()["f"], nil, final)
}
