package main

import (
	"log/slog"
	"net/url"

	"chunkline/cmd/internal/config"
	"chunkline/coordinator/api"
)

// accessFlags are the credentials between coordinators and all who call them.
type accessFlags struct {
	Token     string `placeholder:"TOKEN" help:"The cluster token; for a command that only reads, the read token will do."`
	TokenFile string `type:"path" placeholder:"FILE" help:"File that holds that token."`
	TLSCert   string `name:"tls-cert" type:"path" placeholder:"FILE" help:"This process's certificate for coordinator connections, in PEM; reloaded when it changes."`
	TLSKey    string `name:"tls-key" type:"path" placeholder:"FILE" help:"That certificate's key."`
	TLSCA     string `name:"tls-ca" type:"path" placeholder:"FILE" help:"CA of the coordinators' certificates (default: the system's). On a coordinator, a client certificate from it counts as the cluster token."`
	Insecure  bool   `help:"Let the token leave this machine without TLS, and let a coordinator or receiver listen beyond loopback without TLS or a token."`
}

func (f *accessFlags) credentials(log *slog.Logger) (c api.Credentials, err error) {
	if c.Token, err = config.Token("token", f.Token, f.TokenFile); err != nil {
		return c, err
	}
	if c.TLS, err = api.LoadTLS(api.TLSFiles{Cert: f.TLSCert, Key: f.TLSKey, CA: f.TLSCA}, log); err != nil {
		return c, config.UsageError{Err: err}
	}
	return c, nil
}

// exposesToken reports whether a call to address without TLS would show a token to the network, against the user's will.
func (f *accessFlags) exposesToken(token, address string) bool {
	return token != "" && !f.Insecure && !config.IsLoopback(address)
}

// coordinatorFlags says how to reach the coordinators. Commands embed it.
type coordinatorFlags struct {
	Coordinators config.List `default:"http://localhost:7400" placeholder:"URL,..." help:"Coordinators to call; any one will do (default: ${default})."`
	accessFlags
}

// ProvideClient is called by kong for a command whose Run method takes a client.
func (f *coordinatorFlags) ProvideClient(log *slog.Logger) (*api.Client, error) {
	credentials, err := f.credentials(log)
	if err != nil {
		return nil, err
	}
	client, err := credentials.NewClient(f.Coordinators)
	if err != nil {
		return nil, config.Usagef("--coordinators: %w", err)
	}
	for _, text := range f.Coordinators {
		if u, err := url.Parse(text); err == nil && u.Scheme == "http" && f.exposesToken(credentials.Token, u.Host) {
			return nil, config.Usagef("--coordinators: the token would go to %s in the clear: use https://, or accept that with --insecure", u.Host)
		}
	}
	return client, nil
}
