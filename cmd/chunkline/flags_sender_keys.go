package main

import (
	"errors"
	"strings"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/config"
	"chunkline/source"
	"chunkline/source/envelope"
)

// senderKeyFlags say how a sender signs and encrypts.
type senderKeyFlags struct {
	SignKey   keyFile  `protects:"" placeholder:"FILE" help:"Ed25519 private key with which to sign every record, as from keygen sign."`
	Audience  string   `placeholder:"NAME" help:"Pipeline that the signed records are for, which a trust file can require."`
	EncryptTo keyFiles `protects:"" placeholder:"FILE" help:"X25519 public key to encrypt content and checksums to, as from keygen encrypt; may be repeated."`
}

// keyFile is a flag that names a key's file. It refuses an empty value, as from a shell variable that is not set,
// which would otherwise turn the protection off without a word.
type keyFile string

func (f *keyFile) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		return errors.New("is empty")
	}
	*f = keyFile(kong.ExpandPath(string(text)))
	return nil
}

// keyFiles is a flag of one or more of those, with commas between them.
type keyFiles []keyFile

// UnmarshalText adds to the list, so that the flag can be repeated.
func (l *keyFiles) UnmarshalText(text []byte) error {
	for name := range strings.SplitSeq(string(text), ",") {
		var f keyFile
		if err := f.UnmarshalText([]byte(strings.TrimSpace(name))); err != nil {
			return err
		}
		*l = append(*l, f)
	}
	return nil
}

// readKeys puts the keys into cfg.
func (f *senderKeyFlags) readKeys(cfg *source.Config) (err error) {
	cfg.Audience = f.Audience
	if f.SignKey != "" {
		if cfg.SignKey, err = envelope.ReadSigningKey(string(f.SignKey)); err != nil {
			return config.Usagef("--sign-key: %w", err)
		}
	}
	for _, path := range f.EncryptTo {
		key, err := envelope.ReadEncryptionKey(string(path))
		if err != nil {
			return config.Usagef("--encrypt-to: %w", err)
		}
		cfg.EncryptTo = append(cfg.EncryptTo, key)
	}
	return nil
}
