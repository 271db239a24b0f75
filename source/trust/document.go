// Package trust decides whose records are believed: which senders' by a worker (list.go and file.go), and which sites'
// by a sender (sites.go). document.go reads the trust file, and reload.go keeps up with changes to it.
package trust

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"chunkline/source/envelope"
	"chunkline/source/userfile"
)

// document is the file as it is written. A worker uses its senders and a sender its sites, so a machine that is both
// can keep one file.
type document struct {
	// A Node tells an audience that is left empty from one that is left out.
	Audience yaml.Node    `yaml:"audience"`
	Senders  *[]entry     `yaml:"senders"`
	Sites    []*siteEntry `yaml:"sites"`

	dir string // against which the keys' names are resolved
}

// load reads a trust file, and has use make a list of it.
func load[L content](path string, use func(*document) (*L, error)) (list *L, err error) {
	text, err := userfile.Text(path)
	if err != nil {
		return nil, err
	}
	d := &document{dir: filepath.Dir(path)}
	if err = d.parse(text); err == nil {
		list, err = use(d)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return list, nil
}

func (d *document) parse(text []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(d); err != nil && !errors.Is(err, io.EOF) {
		return errors.New(strings.Join(strings.Fields(err.Error()), " "))
	}
	var rest *document
	if err := decoder.Decode(&rest); rest != nil || err != nil && !errors.Is(err, io.EOF) {
		return errors.New("has more than one YAML document")
	}
	return nil
}

func (d *document) readKey(name string) (ed25519.PublicKey, error) {
	if !filepath.IsAbs(name) {
		name = filepath.Join(d.dir, name)
	}
	return envelope.ReadVerifyingKey(name)
}
