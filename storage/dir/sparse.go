package dir

import (
	"context"
	"errors"
	"os"
	"sync"

	"chunkline/storage"
)

var zeros [storage.HoleSize]byte

// writeChecked writes content at an offset of a file, and fails unless it has the size
// and the CRC that it claims. It holds turn for each write.
func writeChecked(ctx context.Context, file *os.File, offset int64, content storage.Content, turn *sync.Mutex) error {
	to := &sparseWriter{file: file, turn: turn, written: offset, next: offset}
	sum, err := storage.Copy(ctx, to, content.Reader)
	switch {
	case err != nil:
		return err
	case sum.Size != content.Size || sum.CRC != content.CRC:
		return errors.New("the bytes are not those that were announced")
	}
	return to.finish()
}

// sparseWriter writes to a file, and leaves long runs of zeros as holes.
type sparseWriter struct {
	file *os.File
	turn *sync.Mutex
	// The bytes from written up to next are zeros that have been held back.
	written, next int64
}

func (w *sparseWriter) Write(p []byte) (int, error) {
	start, data := w.next, 0 // p[data:i] is still to be written
	for i := 0; i < len(p); {
		end := min(len(p), i+storage.HoleSize-int((start+int64(i))%storage.HoleSize))
		if storage.AllZeros(p[i:end]) {
			if err := w.put(p[data:i], start+int64(data)); err != nil {
				return data, err
			}
			data = end
		}
		i = end
	}
	if err := w.put(p[data:], start+int64(data)); err != nil {
		return data, err
	}
	w.next += int64(len(p))
	return len(p), nil
}

// finish writes the last byte even if it is a zero, which gives the file its size.
func (w *sparseWriter) finish() error {
	if w.written == w.next {
		return nil
	}
	return w.put(zeros[:1], w.next-1)
}

// put writes data, and the zeros that were held back before it.
func (w *sparseWriter) put(data []byte, offset int64) error {
	if len(data) == 0 {
		return nil
	}
	w.turn.Lock()
	defer w.turn.Unlock()
	if err := w.clear(w.written, offset); err != nil {
		return err
	}
	_, err := w.file.WriteAt(data, offset)
	w.written = offset + int64(len(data))
	return err
}

// clear makes a range read as zeros. It may be reserved, or hold the bytes of a failed write.
func (w *sparseWriter) clear(from, end int64) error {
	if end-from >= storage.HoleSize {
		if punchHole(w.file, from, end-from) == nil {
			return nil
		}
		info, err := w.file.Stat()
		if err != nil {
			return err
		}
		end = min(end, info.Size())
	}
	for ; from < end; from += storage.HoleSize {
		if _, err := w.file.WriteAt(zeros[:min(storage.HoleSize, end-from)], from); err != nil {
			return err
		}
	}
	return nil
}
