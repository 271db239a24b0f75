package versions

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// Stdout is the name of the output that is standard output.
const Stdout = "-"

// Output is where a version is written.
type Output struct {
	Name      string
	Overwrite bool
	Stdout    io.Writer
}

// Got describes a version that has been written.
type Got struct {
	Path    string  `json:"path"`
	Version Version `json:"version"`
	Output  string  `json:"output"`
	CRC64   string  `json:"crc64"`
	// Checked is false if the destination has no checksum for the version.
	Checked bool `json:"checked"`
}

// Get reads a version into a temporary file, and gives that to the output only once it is whole and checked.
func Get(ctx context.Context, dest storage.Archive, path string, v Version, out Output) (Got, error) {
	folder := os.TempDir()
	if out.Name != Stdout {
		if err := out.check(); err != nil {
			return Got{}, err
		}
		folder = filepath.Dir(out.Name)
	}
	file, err := os.CreateTemp(folder, ".chunkline-get-") // only its owner can read it, as with the versions
	if err != nil {
		return Got{}, err
	}
	defer os.Remove(file.Name()) //nolint:errcheck // it may have been renamed
	defer file.Close()
	got := Got{Path: path, Version: v, Output: out.Name}
	if err := got.read(ctx, dest, file); err != nil {
		return Got{}, fmt.Errorf("%q: %w", v.Name, err)
	}
	if out.Name == Stdout {
		_, err := storage.Copy(ctx, out.Stdout, io.NewSectionReader(file, 0, v.Size))
		return got, err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return Got{}, err
	}
	return got, out.place(file.Name())
}

func (g *Got) read(ctx context.Context, dest storage.Archive, to io.Writer) error {
	v := g.Version
	object, body, err := dest.OpenVersion(ctx, v.stored)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := v.check(storage.VersionOf(v.Name, object)); err != nil {
		return err
	}
	sum, err := storage.Copy(ctx, to, body)
	switch g.CRC64, g.Checked = chunk.FormatCRC(sum.CRC), object.CRC != nil; {
	case err != nil:
		return err
	case sum.Size != v.Size:
		return fmt.Errorf("%d bytes were read, and it has %d", sum.Size, v.Size)
	case g.Checked && sum.CRC != *object.CRC:
		return fmt.Errorf("it is damaged: its CRC-64 is %s, and should be %s", g.CRC64, chunk.FormatCRC(*object.CRC))
	}
	return nil
}

// check fails unless what is at the version's name is what was listed.
func (v Version) check(found storage.Version) error {
	listed := v.stored
	switch {
	case found.Size == listed.Size && found.Created.Equal(listed.Created) && found.Foreign == listed.Foreign && found.Altered == listed.Altered:
		return nil
	case v.Where == Current:
		return errors.New("it has just been replaced; try again")
	case v.Origin != Sent && found.Size == listed.Size: // a copy has a time of its own
		return nil
	case found.Foreign:
		return errors.New("it cannot be checked: it has been changed since it was kept, or has lost its generation, as in a copy without extended attributes")
	}
	return errors.New("it has been changed since it was kept")
}

// check fails unless the output may be created or replaced.
func (o Output) check() error {
	switch info, err := os.Lstat(o.Name); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("the output %q exists and is no regular file; name a file, or - for standard output", o.Name)
	case !o.Overwrite:
		return fmt.Errorf("the output %q exists; to replace it, give --overwrite", o.Name)
	}
	return nil
}

// place gives the output its name. A link fails if that has been taken meanwhile, but not every file system has links.
func (o Output) place(temporary string) error {
	if os.Link(temporary, o.Name) == nil {
		return nil
	}
	if err := o.check(); err != nil {
		return err
	}
	return os.Rename(temporary, o.Name)
}
