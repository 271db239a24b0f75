package source

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
)

// completeKeys is the part of complete that is about signing and encryption.
func (c *Config) completeKeys() (err error) {
	if err := chunk.CheckSource(c.Audience); err != nil {
		return &ConfigError{"audience", err}
	}
	if c.SignKey != nil {
		if c.envelope.Signer, err = envelope.NewSigner(c.SignKey, c.Audience); err != nil {
			return &ConfigError{"sign-key", err}
		}
	} else if c.Audience != "" {
		return &ConfigError{"audience", errors.New("is part of a signature, so it needs --sign-key")}
	}
	if len(c.EncryptTo) > 0 {
		if c.envelope.Encrypter, err = envelope.NewEncrypter(c.EncryptTo...); err != nil {
			return &ConfigError{"encrypt-to", err}
		}
	}
	return nil
}

// signerID returns the key id of SignKey, or "" if there is none.
func (c *Config) signerID() string {
	if c.envelope.Signer == nil {
		return ""
	}
	return c.envelope.Signer.KeyID()
}

// keysID returns a fingerprint of the signer, the audience and the recipients, or "" if there are none.
func (c *Config) keysID() string {
	if c.SignKey == nil && len(c.EncryptTo) == 0 {
		return ""
	}
	var recipients []string
	for _, key := range c.EncryptTo {
		recipients = append(recipients, envelope.KeyID(key.Bytes()))
	}
	slices.Sort(recipients)
	return envelope.KeyID(fmt.Appendf(nil, "%s\n%s\n%s", c.signerID(), c.Audience, strings.Join(slices.Compact(recipients), ",")))
}
