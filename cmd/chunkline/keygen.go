package main

import (
	"os"

	"chunkline/cmd/internal/admin"
	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
)

type keygenCmd struct {
	Sign    keygenSignCmd    `cmd:"" help:"Write an Ed25519 key pair with which a sender signs its records, or a site its receipts."`
	Encrypt keygenEncryptCmd `cmd:"" help:"Write an X25519 key pair to which senders encrypt, and with which workers decrypt."`
}

type keyName struct {
	Name string `arg:"" help:"The pair is written to NAME.key and NAME.pub, neither of which may exist."`
}

func (k keyName) generate(out *output.Console, write func(name string) (admin.KeyPair, error)) (admin.KeyPair, error) {
	if k.Name == "" || os.IsPathSeparator(k.Name[len(k.Name)-1]) {
		return admin.KeyPair{}, config.Usagef("the name %q does not end in a file's name, such as site-7", k.Name)
	}
	pair, err := write(k.Name)
	if err == nil {
		out.Printf("Wrote %s and %s. The key id is %s.", pair.PrivateFile, pair.PublicFile, pair.ID)
	}
	return pair, err
}

type keygenSignCmd struct{ keyName }

func (c *keygenSignCmd) Run(out *output.Console) error {
	pair, err := c.generate(out, admin.NewSigningKey)
	if err != nil {
		return err
	}
	out.Printf("Keep %s secret, and give it to send, watch, receive or worker with --sign-key.", pair.PrivateFile)
	out.Printf("Copy %s to the other side, and list it in the --trust file there.", pair.PublicFile)
	return nil
}

type keygenEncryptCmd struct{ keyName }

func (c *keygenEncryptCmd) Run(out *output.Console) error {
	pair, err := c.generate(out, admin.NewEncryptionKey)
	if err != nil {
		return err
	}
	out.Printf("Keep %s secret, and give it to worker or receive with --decrypt-key.", pair.PrivateFile)
	out.Printf("Back it up, since records that are encrypted only to this key cannot be read without it.")
	out.Printf("Copy %s to the senders, and give it to send or watch with --encrypt-to.", pair.PublicFile)
	return nil
}
