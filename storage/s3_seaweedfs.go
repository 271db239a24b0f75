package storage

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
)

// SeaweedFS takes a body whatever its CRC, and completes an upload from such
// parts as it finds. Either could make a wrong object visible, so this file
// does the checking in other ways, for a store that answers under that name.

func isSeaweedFS(response *http.Response) bool {
	return strings.HasPrefix(response.Header.Get("Server"), "SeaweedFS")
}

// meet makes sure that the store has answered once, and so given its name.
func (f s3Folder) meet(ctx context.Context) error {
	if f.transport.met.Load() {
		return nil
	}
	if err := f.Probe(ctx); !f.transport.met.Load() {
		return err
	}
	return nil
}

// addMD5 gives a request the one checksum that SeaweedFS compares. That goes
// before the body, which can be read only once and may be larger than memory,
// so the body passes through a temporary file.
func addMD5(request *http.Request) error {
	body := request.Body
	defer body.Close()
	file, err := os.CreateTemp("", "chunkline-")
	if err != nil {
		return err
	}
	// Unlinked at once where the system allows it, so that a crash leaves nothing.
	spooled, sum := spool{file, os.Remove(file.Name()) != nil}, md5.New()
	if _, err := io.CopyN(io.MultiWriter(file, sum), body, request.ContentLength); err != nil {
		return errors.Join(err, spooled.Close())
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return errors.Join(err, spooled.Close())
	}
	request.Body, request.GetBody, request.Header = spooled, nil, request.Header.Clone()
	request.Header.Set("Content-Md5", base64.StdEncoding.EncodeToString(sum.Sum(nil)))
	return nil
}

type spool struct {
	*os.File
	linked bool
}

func (s spool) Close() error {
	err := s.File.Close()
	if s.linked {
		err = errors.Join(err, os.Remove(s.Name()))
	}
	return err
}

// checkParts fails with BadPart unless the upload holds all of parts.
func (d s3Destination) checkParts(ctx context.Context, upload Upload, parts []Part) error {
	stored, err := d.Parts(ctx, upload)
	if err != nil {
		return err
	}
	for _, want := range parts {
		if !slices.ContainsFunc(stored, func(p Part) bool { return p.Number == want.Number && p.ETag == want.ETag }) {
			return &Error{Op: "complete upload", Kind: BadPart, Err: fmt.Errorf("part %d is missing or was replaced", want.Number)}
		}
	}
	return nil
}

// disclaimEncoding mends a listing of uploads, which says that its keys are
// percent-encoded although they are not.
func disclaimEncoding(response *http.Response) error {
	text, err := readAnswer(response)
	response.Body = io.NopCloser(bytes.NewReader(bytes.Replace(text, []byte("<EncodingType>url</EncodingType>"), nil, 1)))
	return err
}
