package envelope

import (
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sync"
	"time"
)

// HPKE's key agreement takes longer than all else that a small file costs its sender. So generations that follow each
// other closely share one. HPKE derives the key and the nonce that wrap a data key from the agreed secret and the info,
// which names the generation. They are therefore independent for each generation, provided that no info is used twice
// with one secret. A reader sees ordinary HPKE. crypto/hpke cannot use a secret again, so this file has the sender's
// side of RFC 9180, sections 4.1 and 5.1, for the one suite.

const (
	// An agreement is forgotten after this long, so that the sender's memory holds no key to earlier files.
	agreementLife = time.Second
	agreementUses = 1024

	kemSuite  = "KEM\x00\x20"                  // DHKEM(X25519, HKDF-SHA256)
	hpkeSuite = "HPKE\x00\x20\x00\x01\x00\x02" // that, HKDF-SHA256 and AES-256-GCM
	baseMode  = 0
)

var noPSKHash = labeledExtract(hpkeSuite, nil, "psk_id_hash", nil)

// agreed is the outcome of a key agreement with one recipient.
type agreed struct {
	encapsulated []byte // the ephemeral public key
	secret       []byte // of the key schedule
}

// agree fails for a key of low order.
func agree(recipient *ecdh.PublicKey) (agreed, error) {
	ephemeral, err := ecdh.X25519().GenerateKey(rand.Reader)
	if err != nil {
		return agreed{}, err
	}
	point, err := ephemeral.ECDH(recipient)
	if err != nil {
		return agreed{}, err
	}
	public := ephemeral.PublicKey().Bytes()
	shared := labeledExpand(kemSuite, labeledExtract(kemSuite, nil, "eae_prk", point), "shared_secret", slices.Concat(public, recipient.Bytes()), sha256.Size)
	return agreed{public, labeledExtract(hpkeSuite, shared, "secret", nil)}, nil
}

// infoHash stands for HPKE's info in its key schedule.
type infoHash [sha256.Size]byte

func hashInfo(info []byte) infoHash {
	return infoHash(labeledExtract(hpkeSuite, nil, "info_hash", info))
}

// wrap returns the encapsulated key and the sealed data key. It must not be given an info twice.
func (a agreed) wrap(info infoHash, key []byte) []byte {
	context := slices.Concat([]byte{baseMode}, noPSKHash, info[:])
	aead := must(newAEAD(labeledExpand(hpkeSuite, a.secret, "key", context, keySize)))
	nonce := labeledExpand(hpkeSuite, a.secret, "base_nonce", context, nonceSize)
	return aead.Seal(append(make([]byte, 0, wrappedSize), a.encapsulated...), nonce, key, nil)
}

func labeledExtract(suite string, salt []byte, label string, material []byte) []byte {
	return must(hkdf.Extract(sha256.New, append([]byte("HPKE-v1"+suite+label), material...), salt))
}

func labeledExpand(suite string, secret []byte, label string, info []byte, length int) []byte {
	prefix := binary.BigEndian.AppendUint16(nil, uint16(length))
	return must(hkdf.Expand(sha256.New, secret, string(prefix)+"HPKE-v1"+suite+label+string(info), length))
}

// agreements hands out the current agreements with some recipients, each info at most once.
type agreements struct {
	recipients []*ecdh.PublicKey

	mu      sync.Mutex
	current []agreed // nil once they are forgotten
	used    map[infoHash]bool
	expiry  *time.Timer
}

// take returns an agreement with each recipient, none of which has been used for this info.
func (s *agreements) take(info infoHash) ([]agreed, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil || s.used[info] || len(s.used) == agreementUses {
		fresh := make([]agreed, len(s.recipients))
		for i, recipient := range s.recipients {
			var err error
			if fresh[i], err = agree(recipient); err != nil {
				return nil, err
			}
		}
		if s.expiry != nil {
			s.expiry.Stop()
		}
		s.current, s.used, s.expiry = fresh, map[infoHash]bool{}, time.AfterFunc(agreementLife, s.forget)
	}
	s.used[info] = true
	return s.current, nil
}

func (s *agreements) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current, s.used = nil, nil
}
