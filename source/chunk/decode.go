package chunk

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Error says why a record cannot be used.
type Error struct {
	Header string // the header at fault
	Reason string

	// Generation is the one the record names, if that much could be read.
	Generation *Generation
	// Index is the chunk the record names, or -1.
	Index int64

	// opening, if set, takes the place of the usual words before the reason.
	opening string
}

// Error returns a sentence, such as "the header file.id is missing".
func (e *Error) Error() string {
	if e.opening != "" {
		return e.opening + e.Reason
	}
	switch e.Header {
	case "value", "untrusted", headerEncrypted: // their reasons are sentences already
		return e.Reason
	}
	return "the header " + e.Header + " " + e.Reason
}

// Decode reads a record of version 1 and checks it, its CRC included. The result's Value
// is value; nothing else refers to the arguments. An error is always an *Error.
func Decode(headers []Header, value []byte) (Record, error) { return Decoder{}.Decode(headers, value) }

// Decoder says which records of later versions a caller can use.
type Decoder struct {
	References bool
	// Addressed is for a caller that heeds a record's To and Resend.
	Addressed bool
	Recipes   bool
}

// Decode is like the function of that name.
func (options Decoder) Decode(headers []Header, value []byte) (Record, error) {
	d := decoder{Decoder: options, index: -1}
	d.collect(headers)
	r := Record{File: File{Generation: d.generation(), Size: UnknownSize}}
	if reason, cancelled := d.text(headerCancel); cancelled {
		r.Cancel = cmp.Or(Shorten(reason, maxReason), "no reason given")
	} else {
		d.chunk(&r, value)
		d.attributes(&r.File)
	}
	if d.isAddressed {
		d.address(&r)
	}
	if d.err != nil {
		d.err.Generation, d.err.Index = d.named, d.index
		return Record{}, d.err
	}
	return r, nil
}

var known = [...]string{
	headerVersion, headerPath, headerCreated, headerID, headerChunkSize, headerIndex, headerCRC, headerFileCRC,
	headerSize, headerSHA256, headerStripe, headerSource, headerReplyTo, headerModTime, headerMode, headerCancel,
	headerDirModes, headerAfter, headerBaseCreated, headerBaseID, headerBaseSecret, headerEncrypted, headerLineage, headerPiped,
	headerSince, headerComplete, headerTo, headerResend, headerCount, headerBasePath, headerSpares,
}

// decoder keeps only the first error, so that its steps need no error checks between them.
type decoder struct {
	Decoder
	isReference, isAddressed, isRecipe bool

	values       [len(known)][]byte
	times        [len(known)]int
	meta         Metadata
	repeatedMeta string

	named *Generation
	index int64
	err   *Error
}

func (d *decoder) collect(headers []Header) {
	for _, h := range headers {
		if i := slices.Index(known[:], h.Key); i >= 0 {
			d.values[i] = h.Value
			d.times[i]++
		} else if name, ok := strings.CutPrefix(h.Key, headerMeta); ok {
			if d.meta == nil {
				d.meta = Metadata{}
			}
			if _, repeated := d.meta[name]; repeated {
				d.repeatedMeta = Shorten(h.Key, 64)
			}
			d.meta[strings.Clone(name)] = string(h.Value)
		}
	}
}

func (d *decoder) generation() Generation {
	switch v := d.required(headerVersion); {
	case (v == referenceVersion || v == addressedVersion || v == recipeVersion) && d.times[slices.Index(known[:], headerEncrypted)] > 0:
		d.check(headerEncrypted, errors.New("the record is encrypted, and must be decrypted before it is decoded"))
	case v == referenceVersion && d.References:
		d.isReference = true
	case v == addressedVersion && d.Addressed:
		d.isAddressed = true
	case v == recipeVersion && d.Recipes:
		d.isRecipe = true
	case v != version && d.Recipes:
		d.check(headerVersion, fmt.Errorf("is version %s; this release reads versions %s to %s", quote(v), version, recipeVersion))
	case v != version && d.Addressed:
		d.check(headerVersion, fmt.Errorf("is version %s; this release reads versions %s to %s", quote(v), version, addressedVersion))
	case v != version && d.References:
		d.check(headerVersion, fmt.Errorf("is version %s; this release reads versions %s and %s", quote(v), version, referenceVersion))
	case v != version:
		d.check(headerVersion, fmt.Errorf("is version %s; this release reads version %s", quote(v), version))
	}
	return d.name()
}

func (d *decoder) name() (g Generation) {
	g.Path = d.required(headerPath)
	d.check(headerPath, CheckRecordPath(g.Path))
	g.Created = d.timestamp(headerCreated, d.required(headerCreated))
	g.ID = d.required(headerID)
	d.check(headerID, checkID(g.ID))
	if d.err == nil {
		d.named = &g
	}
	return g
}

func (d *decoder) chunk(r *Record, value []byte) {
	r.Value = value
	r.ChunkSize = d.number(headerChunkSize, d.required(headerChunkSize), 1, MaxChunkSize)
	r.Index = d.number(headerIndex, d.required(headerIndex), 0, MaxFileSize/r.ChunkSize)
	if d.err == nil {
		d.index = r.Index
	}
	r.CRC = d.crc(headerCRC, d.required(headerCRC))
	if text, ok := d.text(headerFileCRC); ok {
		r.Last, r.FileCRC = true, d.crc(headerFileCRC, text)
		d.required(headerSize)
	}
	if text, ok := d.text(headerSize); ok {
		r.Size = d.number(headerSize, text, 0, MaxFileSize)
	}
	if text, ok := d.text(headerSHA256); ok {
		sum, err := hex.DecodeString(text)
		if err != nil || len(sum) != sha256.Size {
			d.check(headerSHA256, fmt.Errorf("%s is not 64 hex digits", quote(text)))
		} else if r.Last {
			r.SHA256 = sum
		}
	}
	if text, ok := d.text(headerAfter); ok && r.Last {
		r.After, r.Folder = d.position(text), d.folder()
	}
	length := int64(len(value))
	if d.isReference {
		length = d.reference(r)
	} else if d.isRecipe {
		length = d.recipe(r)
	}
	if d.err != nil {
		return
	}

	end := r.Index*r.ChunkSize + length
	switch {
	case r.Base == nil && (length > r.ChunkSize || length < r.ChunkSize && !r.Last):
		d.check(headerChunkSize, fmt.Errorf("is %d, but chunk %d has %d bytes", r.ChunkSize, r.Index, length))
	case end > MaxFileSize:
		d.checkWith("the header "+headerIndex+" says that ", headerIndex, fmt.Errorf("chunk %d ends past the largest file, 5 TiB", r.Index))
	case r.Size != UnknownSize && end > r.Size || r.Last && end != r.Size:
		d.check(headerSize, fmt.Errorf("is %d, but chunk %d ends at byte %d", r.Size, r.Index, end))
	default:
		if crc := Checksum(value); crc != r.CRC {
			d.check(headerCRC, fmt.Errorf("is %s, but the value's is %s", FormatCRC(r.CRC), FormatCRC(crc)))
		}
	}
}

func (d *decoder) attributes(f *File) {
	if text, ok := d.text(headerStripe); ok {
		f.Stripe = d.number(headerStripe, text, 0, math.MaxInt64)
	}
	f.Source, _ = d.text(headerSource)
	d.check(headerSource, CheckSource(f.Source))
	f.ReplyTo, _ = d.text(headerReplyTo)
	d.check(headerReplyTo, checkTopic(f.ReplyTo))
	if text, ok := d.text(headerModTime); ok {
		f.ModTime = d.timestamp(headerModTime, text)
	}
	if text, ok := d.text(headerMode); ok {
		f.Mode = new(d.mode(headerMode, text))
	}
	if text, ok := d.text(headerDirModes); ok {
		f.DirModes = d.dirModes(f.Path, text)
	}
	if text, ok := d.text(headerLineage); ok {
		f.Lineage = text
		d.check(headerLineage, checkID(text))
	}
	if text, ok := d.text(headerPiped); ok {
		f.Piped = d.number(headerPiped, text, 0, 1) == 1
	}
	if text, ok := d.text(headerSpares); ok {
		f.Spares = d.number(headerSpares, text, 0, 1) == 1
	}
	if d.repeatedMeta != "" {
		d.check(d.repeatedMeta, errRepeated)
	}
	f.Meta = d.meta
	d.checkWith("in the headers "+headerMeta+"*, ", headerMeta+"*", f.Meta.Check())
}

func (d *decoder) mode(header, text string) fs.FileMode {
	bits, err := strconv.ParseUint(text, 8, 32)
	if err != nil || bits > maxMode {
		d.check(header, fmt.Errorf("%s is not octal permission bits", quote(text)))
	}
	return fs.FileMode(bits & maxMode)
}

func (d *decoder) dirModes(path, text string) (modes []fs.FileMode) {
	if given, dirs := strings.Count(text, ",")+1, strings.Count(path, "/"); given > dirs {
		d.check(headerDirModes, fmt.Errorf("has %d modes, but the path has %d directories", given, dirs))
	}
	if d.err != nil {
		return nil
	}
	for mode := range strings.SplitSeq(text, ",") {
		modes = append(modes, d.mode(headerDirModes, mode))
	}
	return modes
}

var errRepeated = errors.New("is given twice")

func (d *decoder) check(header string, err error) { d.checkWith("", header, err) }

// checkWith is check for a reason that would not read as a sentence after the header's name.
func (d *decoder) checkWith(opening, header string, err error) {
	if err != nil && d.err == nil {
		d.err = &Error{Header: header, Reason: err.Error(), opening: opening}
	}
}

func (d *decoder) text(header string) (string, bool) {
	i := slices.Index(known[:], header)
	if d.times[i] > 1 {
		d.check(header, errRepeated)
	}
	return string(d.values[i]), d.times[i] > 0
}

func (d *decoder) required(header string) string {
	text, ok := d.text(header)
	if !ok {
		d.check(header, errors.New("is missing"))
	}
	return text
}

// number parses a decimal. It returns least if text is invalid, so that later steps stay in range.
func (d *decoder) number(header, text string, least, most int64) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || strings.Trim(text, digits) != "" || n < least || n > most {
		d.check(header, fmt.Errorf("%s is not a decimal number from %d to %d", quote(text), least, most))
		return least
	}
	return n
}

func (d *decoder) crc(header, text string) uint64 {
	crc, err := strconv.ParseUint(text, 16, 64)
	if err != nil || len(text) != 16 {
		d.check(header, fmt.Errorf("%s is not 16 hex digits", quote(text)))
	}
	return crc
}

// rfc3339 is stricter than time.Parse, which would drop digits past the
// nanosecond and so could make two generations equal.
var rfc3339 = regexp.MustCompile(`^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]\d\d:\d\d)$`)

func (d *decoder) timestamp(header, text string) time.Time {
	t, err := time.Parse(time.RFC3339Nano, strings.ToUpper(text))
	if err != nil || !rfc3339.MatchString(text) || !fitsRFC3339(t) {
		d.check(header, fmt.Errorf("%s is not an RFC 3339 time with at most nine decimals", quote(text)))
	}
	return t.UTC()
}

func quote(text string) string { return strconv.Quote(Shorten(text, 64)) }
