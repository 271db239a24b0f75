package chunk

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"strings"
)

// SecretSize is the length of a Secret.
const SecretSize = 16

const (
	idContext = "chunkline id 1"
	// sealedPrefix begins the id of a generation whose records are all encrypted.
	sealedPrefix = "sealed-"
	hashDigits   = 26
)

// Secret is the random bytes from which a sender derives a generation's id. Whoever can show them has sent
// that generation, and a reader needs nothing but the id to check that.
type Secret []byte

// NewSecret returns a secret for one generation.
func NewSecret() Secret {
	s := make(Secret, SecretSize)
	rand.Read(s)
	return s
}

// ID returns the id that s stands for. A sealed id tells readers to take only records that are encrypted,
// and that have s inside the encryption.
func (s Secret) ID(sealed bool) string {
	sum := sha256.Sum256(append([]byte(idContext), s...))
	id := base32.StdEncoding.EncodeToString(sum[:])[:hashDigits]
	if sealed {
		return sealedPrefix + id
	}
	return id
}

// Proves reports whether id was derived from s.
func (s Secret) Proves(id string) bool { return len(s) == SecretSize && s.ID(Sealed(id)) == id }

// Sealed reports whether id has the form of a sealed one.
func Sealed(id string) bool {
	hash, ok := strings.CutPrefix(id, sealedPrefix)
	return ok && len(hash) == hashDigits && strings.Trim(hash, upper+"234567") == ""
}
