package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/twmb/franz-go/pkg/sasl"
)

// GSSAPI is the name of the SASL mechanism for Kerberos.
const GSSAPI = "GSSAPI"

// Kerberos is the settings of GSSAPI. The principal is the Login's User.
type Kerberos struct {
	// Keytab and Cache name files. With neither, the user's default ticket cache is read.
	Keytab, Cache string
	Service       string // the first part of the brokers' principals
	Config        string // a krb5.conf in place of the system's
}

// kerberosMechanism logs in as RFC 4752 describes. franz-go has such a mechanism too, but leaves the tickets to
// one gokrb5 client, which is not safe for concurrent logins and never reads a keytab or a ticket cache again.
type kerberosMechanism struct{ tickets *ticketSource }

func kerberosLogin(l Login, log *slog.Logger) (sasl.Mechanism, error) {
	k := l.Kerberos
	switch {
	case l.password() != "":
		return nil, errors.New("--sasl-mechanism: GSSAPI takes no password; give --sasl-kerberos-keytab, or run kinit")
	case k.Keytab != "" && k.Cache != "":
		return nil, errors.New("--sasl-kerberos-keytab and --sasl-kerberos-cache: give only one")
	case strings.ContainsAny(k.Service, "/@"):
		return nil, errors.New("--sasl-kerberos-service: is only the part of the brokers' principals before the slash, such as kafka")
	}
	conf, err := readKrb5Conf(k.Config)
	if err != nil {
		return nil, fmt.Errorf("--sasl-kerberos-config: %w", err)
	}
	source := &ticketSource{conf: conf, service: cmp.Or(k.Service, "kafka"), log: log, held: map[string]ticket{}, failures: map[string]error{}}
	if k.Keytab != "" {
		source.identity, err = openKeytab(k.Keytab, l.User, conf, log)
	} else {
		source.identity, err = openTicketCache(k.Cache, l.User, conf, log)
	}
	if err != nil {
		return nil, err
	}
	if realm := source.identity.principal().realm; len(conf.kdcs[realm]) == 0 && !conf.dnsLookup() {
		return nil, fmt.Errorf("--sasl-kerberos-config: %s has no kdc for the realm %s, and turns dns_lookup_kdc off", conf.name, realm)
	}
	return kerberosMechanism{source}, nil
}

func (kerberosMechanism) Name() string { return GSSAPI }

// Authenticate returns the first message of a login, which has the ticket for the broker's host.
func (m kerberosMechanism) Authenticate(ctx context.Context, broker string) (sasl.Session, []byte, error) {
	host, _, err := net.SplitHostPort(broker)
	if err != nil {
		return nil, nil, err
	}
	t, err := m.tickets.get(ctx, strings.ToLower(strings.TrimSuffix(host, ".")))
	if err != nil {
		return nil, nil, err
	}
	own := m.tickets.identity.principal()
	holder := &client.Client{Credentials: credentials.New(own.name, own.realm)}
	token, err := spnego.NewKRB5TokenAPREQ(holder, t.Ticket, t.key, []int{gssapi.ContextFlagInteg, gssapi.ContextFlagConf}, nil)
	if err != nil {
		return nil, nil, fmt.Errorf("present the Kerberos ticket: %w", err)
	}
	first, err := token.Marshal()
	return kerberosSession{t.key}, first, err
}

type kerberosSession struct{ key types.EncryptionKey }

// Challenge checks the broker's offer of security layers, which only a holder of the service's key can have
// signed, and chooses none, because Kafka has none.
func (s kerberosSession) Challenge(offer []byte) (done bool, answer []byte, err error) {
	var token gssapi.WrapToken
	if err = token.Unmarshal(offer, true); err == nil {
		_, err = token.Verify(s.key, keyusage.GSSAPI_ACCEPTOR_SEAL)
	}
	if err != nil {
		return false, nil, permanentf("check --brokers", "the broker did not prove that it has the Kerberos key of its name (%w)", err)
	}
	const noSecurityLayer = 1 // followed by a buffer size of zero
	choice, err := gssapi.NewInitiatorWrapToken([]byte{noSecurityLayer, 0, 0, 0}, s.key)
	if err != nil {
		return false, nil, err
	}
	answer, err = choice.Marshal()
	return true, answer, err
}
