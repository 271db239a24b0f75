package remote

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"io"
	"strings"

	"chunkline/source/chunk"
)

const (
	// IDObject holds a destination's id and a newline, as the file of that name does in a directory.
	IDObject = chunk.Reserved + "/id"
	idLength = 26
)

// NewID returns a random id for a destination.
func NewID() string { return strings.ToLower(rand.Text()) }

// DerivedID returns the id of a destination that cannot store one, from its address.
func DerivedID(address string) string {
	sum := sha256.Sum256([]byte(address))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:]))[:idLength]
}

// ReadID returns the id in the content of an IDObject, or "" if there is none.
func ReadID(content io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(content, 128))
	if id := strings.TrimSpace(string(text)); len(id) == idLength && strings.Trim(id, "abcdefghijklmnopqrstuvwxyz234567") == "" {
		return id, nil
	}
	return "", err
}
