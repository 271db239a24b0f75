package main

import (
	"log/slog"
	"strings"

	"chunkline/coordinator/api"
)

// accessFlags are the credentials between coordinators and all who call them.
type accessFlags struct {
	Token     string `placeholder:"TOKEN" help:"The cluster token; for a command that only reads, the read token will do."`
	TokenFile string `type:"path" placeholder:"FILE" help:"File that holds that token."`
	TLSCert   string `name:"tls-cert" type:"path" placeholder:"FILE" help:"This process's certificate for coordinator connections, in PEM; reloaded when it changes."`
	TLSKey    string `name:"tls-key" type:"path" placeholder:"FILE" help:"That certificate's key."`
	TLSCA     string `name:"tls-ca" type:"path" placeholder:"FILE" help:"CA of the coordinators' certificates (default: the system's). On a coordinator, a client certificate from it counts as the cluster token."`
}

func (f *accessFlags) credentials(log *slog.Logger) (c api.Credentials, err error) {
	if c.Token, err = token("token", f.Token, f.TokenFile); err != nil {
		return c, err
	}
	if c.TLS, err = api.LoadTLS(api.TLSFiles{Cert: f.TLSCert, Key: f.TLSKey, CA: f.TLSCA}, log); err != nil {
		return c, usageError{err}
	}
	return c, nil
}

// token is a secret that has to fit in an HTTP header.
func token(name, value, file string) (string, error) {
	value, err := secret(name, value, file)
	if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", usagef("--%s: must be one word of printable ASCII", name)
	}
	return value, err
}
