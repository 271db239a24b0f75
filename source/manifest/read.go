package manifest

import (
	"bufio"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"chunkline/source/chunk"
)

// Error says what is wrong with a manifest. Any other error of a Reader is one of reading.
type Error struct {
	Line int64 // counted from 1
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d of the manifest: %v", e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Reader reads a manifest, and checks that each entry lies in a listed directory, and so below no link and within the prefix.
type Reader struct {
	Header
	// Failed is what Writer.Close was given. It is known once the last entry has been read.
	Failed int64
	// Offset is the byte at which the latest entry begins.
	Offset int64

	in         *bufio.Reader
	line, next int64 // the latest line's number, and where the one after it begins
	size       size
	entry      Entry
	folders    []string // the directories that later entries may be in, outermost first
	err        error
}

// NewReader reads the header.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{in: bufio.NewReaderSize(in, bufferSize)}
	switch name, found, _ := strings.Cut(r.readLine(), "\t"); {
	case name != magic:
		r.check(errors.New("it is no manifest"))
	case found != version:
		r.check(fmt.Errorf("it has the version %.16q, and this release reads version %s", found, version))
	}
	for line := r.readLine(); line != ""; line = r.readLine() {
		r.check(r.setHeader(line))
	}
	r.check(r.Check())
	return r, r.err
}

func (r *Reader) setHeader(line string) (err error) {
	switch key, value, _ := strings.Cut(line, "\t"); {
	case r.line > MaxGlobs+MaxFollows+3:
		return errors.New("the header is too long")
	case key == keyPrefix:
		r.Prefix = value
	case key == keyFollows:
		f := fields{rest: value}
		r.Follows = append(r.Follows, f.time())
		return f.finish()
	case key == keyMaxDelete:
		r.MaxDelete, err = ParseLimit(value)
	case key == keyInclude:
		r.Filter.Include = append(r.Filter.Include, value)
	case key == keyExclude:
		r.Filter.Exclude = append(r.Filter.Exclude, value)
	default:
		return fmt.Errorf("the header has the unknown key %.32q", key)
	}
	return err
}

// Check says why a manifest cannot have the header, or returns nil.
func (h *Header) Check() error {
	globs := slices.Concat(h.Filter.Include, h.Filter.Exclude)
	switch err := chunk.CheckMirrorPrefix(h.Prefix); {
	case err != nil:
		return fmt.Errorf("the prefix %w", err)
	case len(globs) > MaxGlobs:
		return fmt.Errorf("the filter has more than %d globs", MaxGlobs)
	}
	for _, glob := range globs {
		// Each pair of braces multiplies the time that a match can take.
		if len(glob) > chunk.MaxPath || !isText(glob) || strings.Count(glob, "{") > 4 || strings.Count(glob, "**") > 4 {
			return fmt.Errorf("the glob %.64q has a control character, more than %d bytes, or more than four of { or **", glob, chunk.MaxPath)
		}
	}
	return globs.Check()
}

// Entries yields the entries, each with its number, which counts from 0. An entry is valid until the next one.
// Err then says whether they were all.
func (r *Reader) Entries() iter.Seq2[int64, *Entry] {
	return func(yield func(int64, *Entry) bool) {
		for e := r.Next(); e != nil && yield(r.size.entries-1, e); e = r.Next() {
		}
	}
}

// Next returns the next entry, or nil at the end and after an error.
func (r *Reader) Next() *Entry {
	r.Offset = r.next
	line, last := r.readLine(), r.entry.Name
	if r.err != nil {
		return nil
	}
	if failed, ends := strings.CutPrefix(line, keyEnd+"\t"); ends && r.size.entries > 0 {
		r.end(failed)
		return nil
	}
	if r.check(r.entry.Parse(line)); r.err == nil {
		r.check(cmp.Or(r.size.add(&r.entry), r.place(last)))
	}
	if r.err != nil {
		return nil
	}
	return &r.entry
}

// Err returns what has kept the manifest from being read to its end.
func (r *Reader) Err() error {
	if r.err == errEnded { //nolint:errorlint // it is never wrapped
		return nil
	}
	return r.err
}

var errEnded = errors.New("the manifest has ended")

func (r *Reader) end(failed string) {
	f := fields{rest: failed}
	r.Failed = f.number(0)
	r.check(f.finish())
	if _, err := r.in.ReadByte(); err == nil {
		r.check(errors.New("the manifest goes on after its end"))
	} else if r.err == nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	r.err = cmp.Or(r.err, errEnded)
}

// place checks the latest entry against those before it.
func (r *Reader) place(last string) error {
	e, parent := &r.entry, Root
	if last == "" {
		if r.folders = []string{Root}; e.Name != Root || e.Kind != Directory {
			return errors.New(`the first entry is not the directory "."`)
		}
		return nil
	}
	if Compare(last, e.Name) >= 0 {
		return fmt.Errorf("%.80q is out of order", e.Name)
	}
	if err := r.CheckName(e.Name); err != nil {
		return fmt.Errorf("the path of %.80q %w", e.Name, err)
	}
	if i := strings.LastIndexByte(e.Name, '/'); i >= 0 {
		parent = e.Name[:i]
	}
	for len(r.folders) > 0 && r.folders[len(r.folders)-1] != parent {
		r.folders = r.folders[:len(r.folders)-1]
	}
	if len(r.folders) == 0 {
		return fmt.Errorf("%.80q is in no listed directory", e.Name)
	}
	if e.Kind == Directory {
		r.folders = append(r.folders, e.Name)
	}
	return nil
}

// CheckName says why an entry other than the Root cannot have the name, or returns nil.
func (h *Header) CheckName(name string) error {
	if base := name[strings.LastIndexByte(name, '/')+1:]; base == chunk.Reserved || strings.HasPrefix(name, chunk.Reserved+"/") {
		return fmt.Errorf("has the reserved name %s", chunk.Reserved)
	}
	return chunk.CheckRecordPath(h.Path(name))
}

// CheckTarget says why a link cannot have the target, or returns nil.
func CheckTarget(target string) error {
	if target == "" || len(target) > MaxTarget || !isText(target) {
		return fmt.Errorf("the link's target is not 1 to %d bytes of UTF-8 without control characters", MaxTarget)
	}
	return nil
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) }

func isID(s string) bool {
	return s != "" && len(s) <= 64 && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'A' || r > 'Z') && (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_' && r != '-'
	})
}

// readLine returns "" after an error.
func (r *Reader) readLine() string {
	if r.err != nil {
		return ""
	}
	line, err := r.in.ReadSlice('\n')
	switch r.line, r.next = r.line+1, r.next+int64(len(line)); {
	case errors.Is(err, io.EOF):
		r.check(errors.New("the manifest is cut short"))
	case errors.Is(err, bufio.ErrBufferFull):
		r.check(errors.New("the line is too long"))
	case err != nil:
		r.err = err
	default:
		return string(line[:len(line)-1])
	}
	return ""
}

func (r *Reader) check(err error) {
	if err != nil && r.err == nil {
		r.err = &Error{r.line, err}
	}
}

// Parse reads one line, less its newline. It does not check the name.
func (e *Entry) Parse(line string) error {
	f := fields{rest: line}
	kind := f.text()
	if len(kind) != 1 {
		return errors.New("it is no entry")
	}
	switch *e = (Entry{Kind: Kind(kind[0]), Name: f.text()}); e.Kind {
	case Unknown:
	case Directory:
		e.Mode, e.ModTime = f.mode(), f.time()
	case Link:
		e.ModTime, e.Target = f.time(), f.text()
		f.err = cmp.Or(f.err, CheckTarget(e.Target))
	case File:
		var crc [8]byte
		e.Mode, e.ModTime, e.Size = f.mode(), f.time(), f.number(0)
		f.hex(crc[:])
		f.hex(e.SHA256[:])
		for _, b := range crc {
			e.CRC = e.CRC<<8 | uint64(b)
		}
		e.Created, e.ID = f.time(), f.text()
		f.require(isID(e.ID) && e.Size <= chunk.MaxFileSize)
	default:
		return fmt.Errorf("the kind %q is unknown", kind)
	}
	return f.finish()
}

// fields cuts a line at its tabs. It keeps the first error, so that its steps need no checks between them.
type fields struct {
	rest  string
	taken int
	ended bool
	err   error
}

func (f *fields) text() string {
	f.taken++
	f.require(!f.ended)
	text, rest, more := strings.Cut(f.rest, "\t")
	f.rest, f.ended = rest, !more
	return text
}

func (f *fields) require(ok bool) {
	if !ok && f.err == nil {
		f.err = fmt.Errorf("field %d is missing or malformed", f.taken)
	}
}

func (f *fields) finish() error {
	if f.err == nil && !f.ended {
		return errors.New("it has too many fields")
	}
	return f.err
}

func (f *fields) number(least int64) int64 {
	n, err := strconv.ParseInt(f.text(), 10, 64)
	f.require(err == nil && n >= least)
	return n
}

func (f *fields) time() int64 { return f.number(-1 << 63) }

func (f *fields) mode() fs.FileMode {
	text := f.text()
	if text == noMode {
		return NoMode
	}
	bits, err := strconv.ParseUint(text, 8, 9)
	f.require(err == nil)
	return fs.FileMode(bits)
}

func (f *fields) hex(into []byte) {
	var digits [64]byte
	text := f.text()
	if f.require(len(text) == 2*len(into)); f.err == nil {
		_, err := hex.Decode(into, digits[:copy(digits[:], text)])
		f.require(err == nil)
	}
}
