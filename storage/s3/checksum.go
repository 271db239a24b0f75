package s3

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/minio/crc64nvme"

	"chunkline/storage"
)

// payload is a request's body, with the checksums to send. One that is empty is left out.
type payload struct {
	open     func() io.Reader // may be called again only if rewinds is set
	rewinds  bool
	size     int64
	crc, md5 string
	// digest is the MD5 in the form of an ETag. It is empty if the store checks the CRC.
	digest string
}

// pick returns p with only the checksums that c sends.
func (c checksums) pick(p payload) payload {
	if c.omitCRC {
		p.crc = ""
	}
	if c.omitMD5 {
		p.md5 = ""
	}
	return p
}

// like returns p with only the kinds of checksum that other has.
func (p payload) like(other payload) payload {
	return checksums{omitCRC: other.crc == "", omitMD5: other.md5 == ""}.pick(p)
}

// hasETag reports whether etag is the MD5 of the body.
func (p payload) hasETag(etag string) bool { return strings.EqualFold(etag, p.digest) }

// header returns the CRC's header, if there is one.
func (p payload) header() http.Header {
	if p.crc == "" {
		return http.Header{}
	}
	return http.Header{headerCRC: {p.crc}}
}

// write calls send with content and the checksums that the store needs. If the
// store is untried and rejects the two together, each is offered alone.
func (c checksums) write(op string, content storage.Content, send func(payload) error) error {
	p := payload{open: func() io.Reader { return content.Reader }, size: content.Size, crc: encodeCRC(content.CRC)}
	if c.omitMD5 && c.checked {
		return send(c.pick(p))
	}
	// Content-MD5 goes before the body, which must therefore be read twice.
	open, err := makeRewindable(content)
	if err != nil {
		return classify(op, err)
	}
	digest, crc := md5.New(), crc64nvme.New()
	if _, err := io.CopyN(io.MultiWriter(digest, crc), open(), content.Size); err != nil {
		return classify(op, err)
	}
	if crc.Sum64() != content.CRC { // or the MD5 would make damaged bytes pass as correct
		return &storage.Error{Op: op, Kind: storage.Unavailable, Err: errors.New("the bytes to write do not match their CRC")}
	}
	p.open, p.rewinds = open, true
	p.digest, p.md5 = hex.EncodeToString(digest.Sum(nil)), base64.StdEncoding.EncodeToString(digest.Sum(nil))

	err = send(c.pick(p))
	for _, alone := range []checksums{{omitCRC: true}, {omitMD5: true}} {
		if c.tried || !unsupported(err) {
			break
		}
		err = send(alone.pick(p))
	}
	return err
}

// makeRewindable makes content readable more than once.
func makeRewindable(content storage.Content) (open func() io.Reader, err error) {
	switch held := content.Reader.(type) {
	case *net.Buffers:
		return func() io.Reader { return new(slices.Clone(*held)) }, nil
	case interface{ Rewind() }:
		return func() io.Reader { held.Rewind(); return content.Reader }, nil
	}
	data := make([]byte, content.Size)
	_, err = io.ReadFull(content, data)
	return func() io.Reader { return bytes.NewReader(data) }, err
}
