package mirror

import (
	"bufio"
	"errors"
	"fmt"
	"os"

	"chunkline/source/manifest"
)

// draft is the next manifest and its stamps, as a pass writes them.
type draft struct {
	files  [2]*os.File
	lines  *manifest.Writer
	stamps *bufio.Writer
}

func newDraft(name string, h manifest.Header) (*draft, error) {
	d := &draft{}
	for i, suffix := range []string{draftSuffix, stampsSuffix + draftSuffix} {
		var err error
		if d.files[i], err = os.OpenFile(name+suffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
			d.abandon()
			return nil, fmt.Errorf("write the manifest: %w", err)
		}
	}
	d.lines, d.stamps = manifest.NewWriter(d.files[0], h), bufio.NewWriter(d.files[1])
	_, err := d.stamps.Write(new(stamp)[:]) // the place of the manifest's own
	return d, err
}

func (d *draft) add(e *manifest.Entry, s stamp) error {
	err := d.lines.Add(e)
	if err == nil && e.Kind == manifest.File {
		_, err = d.stamps.Write(s[:])
	}
	return err
}

// finish ends the draft, and makes the manifest durable if it is going to be sent.
func (d *draft) finish(failed int64, durable bool) error {
	err := errors.Join(d.lines.Close(failed), d.stamps.Flush())
	if err == nil && durable {
		err = d.files[0].Sync()
	}
	if err = errors.Join(err, d.files[0].Close(), d.files[1].Close()); err != nil {
		return fmt.Errorf("write the manifest: %w", err)
	}
	return nil
}

func (d *draft) abandon() {
	for _, file := range d.files {
		if file != nil {
			file.Close()
			_ = os.Remove(file.Name()) // else the next pass writes over it
		}
	}
}
