package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Login is the settings of SASL. For OAUTHBEARER, User and Password are the client's id and secret.
// For GSSAPI, User is the principal.
type Login struct {
	Mechanism string
	User      string
	Password  func() string // asked at each login; nil if there is none

	TokenURL   string
	Scopes     []string
	Extensions map[string]string // SASL extensions, which the broker defines

	Kerberos Kerberos

	// Plaintext lets a password or a token cross the network without TLS.
	Plaintext bool

	urlEncodeHeader bool // the token endpoint wants the id and the secret URL-encoded
	endpointTLS     TLS  // how the token endpoint's certificate is checked
	delegationToken bool // User and Password are a delegation token's id and HMAC
}

func (l Login) password() string {
	if l.Password == nil {
		return ""
	}
	return l.Password()
}

// mechanism returns nil if no login was asked for.
func (s *Settings) mechanism() (sasl.Mechanism, error) {
	l := s.Login
	name := strings.ReplaceAll(strings.ToUpper(l.Mechanism), "-", "_")
	if name != "OAUTHBEARER" && (l.TokenURL != "" || len(l.Scopes)+len(l.Extensions) > 0) {
		return nil, errors.New("--sasl-mechanism: must be OAUTHBEARER with a token URL, scope or extension")
	}
	if name != GSSAPI && l.Kerberos != (Kerberos{}) {
		return nil, errors.New("--sasl-mechanism: must be GSSAPI with the settings of Kerberos")
	}
	scramAuth := func(context.Context) (scram.Auth, error) {
		return scram.Auth{User: l.User, Pass: l.password(), IsToken: l.delegationToken}, nil
	}
	hasUser := l.User != "" || l.password() != ""
	var mechanism sasl.Mechanism
	switch name {
	case "":
		if hasUser {
			return nil, errors.New("--sasl-mechanism: is needed with a user or password; give PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or GSSAPI")
		}
		return nil, nil
	case MSKIAM:
		if hasUser {
			return nil, errors.New("--sasl-mechanism: AWS_MSK_IAM uses the AWS credentials; leave out --sasl-user and --sasl-password")
		}
		return s.mskLogin()
	case GSSAPI:
		return kerberosLogin(l, s.Log)
	case "PLAIN":
		mechanism = plain.Plain(func(context.Context) (plain.Auth, error) { return plain.Auth{User: l.User, Pass: l.password()}, nil })
	case "SCRAM_SHA_256":
		mechanism = scram.Sha256(scramAuth)
	case "SCRAM_SHA_512":
		mechanism = scram.Sha512(scramAuth)
	case "OAUTHBEARER":
		var err error
		if mechanism, err = oauthLogin(l, s.TLS.CAs); err != nil {
			return nil, err
		}
	default:
		return nil, errors.New("--sasl-mechanism: is none of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, GSSAPI and AWS_MSK_IAM")
	}
	if l.User == "" || l.password() == "" {
		return nil, fmt.Errorf("--sasl-mechanism: %s needs --sasl-user, and --sasl-password or --sasl-password-file; or sasl.jaas.config in --command-config", mechanism.Name())
	}
	return mechanism, nil
}
