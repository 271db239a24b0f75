package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/krberror"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
	"golang.org/x/sync/singleflight"
)

// aesTypes are the kinds of session key to ask for. With older ones a login has other messages.
var aesTypes = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96, etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128,
}

// wallClock is the time by the clock that runs on while the machine sleeps, as a ticket's life does.
func wallClock() time.Time { return time.Now().Round(0) }

type principal struct{ name, realm string }

func (p principal) String() string { return p.name + "@" + p.realm }

// matches reports whether p is what the user has named, with or without a realm.
func (p principal) matches(user string) bool { return user == p.name || user == p.String() }

func (p principal) parts() types.PrincipalName {
	return types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, p.name)
}

// ticket is a Kerberos ticket and its session key. It is due to be replaced once four fifths of its life have passed.
type ticket struct {
	messages.Ticket
	key         types.EncryptionKey
	due, expiry time.Time
}

func newTicket(t messages.Ticket, key types.EncryptionKey, start time.Time, life time.Duration) ticket {
	return ticket{t, key, start.Add(life / 5 * 4), start.Add(life)}
}

// issued returns the ticket of a reply that has just come. Its life is counted from now, since the KDC's clock may
// differ from this machine's by minutes.
func issued(reply messages.KDCRepFields) ticket {
	part := reply.DecryptedEncPart
	start := part.StartTime
	if start.IsZero() {
		start = part.AuthTime
	}
	return newTicket(reply.Ticket, part.Key, wallClock(), part.EndTime.Sub(start))
}

// identity is a keytab or a ticket cache.
type identity interface {
	principal() principal
	// grantingTicket returns a ticket-granting ticket of the principal's realm. It is not called concurrently.
	grantingTicket() (ticket, error)
}

// ticketSource shares one ticket for each broker's host among all connections, so that the KDC is asked once however
// many there are. A ticket that is due is replaced in the background, and used until it expires.
type ticketSource struct {
	conf     *krb5Conf
	identity identity
	service  string
	log      *slog.Logger

	fetches  singleflight.Group // by host
	fetching sync.Mutex         // guards identity

	mu       sync.Mutex
	held     map[string]ticket // by host; after a failure only its due time may be set
	failures map[string]error  // by host, of the latest fetch
	loggedIn bool              // there has been a ticket, so the settings are right
}

func (s *ticketSource) get(ctx context.Context, host string) (ticket, error) {
	t, failure := s.lookUp(host)
	if wallClock().After(t.due) {
		fetched := s.fetches.DoChan(host, func() (any, error) { s.replace(host); return nil, nil })
		if wallClock().Before(t.expiry) {
			return t, nil
		}
		select {
		case <-fetched:
		case <-ctx.Done(): // gokrb5 takes no context
			return ticket{}, ctx.Err()
		}
		t, failure = s.lookUp(host)
	}
	if failure != nil && wallClock().After(t.expiry) {
		return ticket{}, failure
	}
	return t, nil
}

func (s *ticketSource) lookUp(host string) (ticket, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[host], s.failures[host]
}

// replace fetches a host's ticket, unless another login has just done so. Once there has been a ticket no failure
// is permanent, because a new keytab or a kinit mends it while the process waits with its records.
func (s *ticketSource) replace(host string) {
	if t, _ := s.lookUp(host); wallClock().Before(t.due) {
		return
	}
	t, err := s.fetch(host)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		if s.failures[host] != nil && s.loggedIn {
			s.log.Info("there is a Kerberos ticket again", "broker", host)
		}
		s.held[host], s.failures[host], s.loggedIn = t, nil, true
		return
	}
	problem := s.explain(host, err)
	if s.loggedIn {
		problem.Permanent = false
		if last, _ := errors.AsType[*Problem](s.failures[host]); last == nil || last.Fix != problem.Fix {
			s.log.Warn("cannot get a new Kerberos ticket", "broker", host, "reason", problem)
		}
	}
	t = s.held[host]
	t.due = wallClock().Add(tokenBackoff)
	s.held[host], s.failures[host] = t, problem
}

func (s *ticketSource) fetch(host string) (ticket, error) {
	s.fetching.Lock()
	defer s.fetching.Unlock()
	own := s.identity.principal()
	granting, err := s.identity.grantingTicket()
	if err != nil {
		return ticket{}, err
	}
	realm := s.conf.realmOf(host)
	if realm == "" {
		realm = own.realm // whose KDC may refer to another
	} else if realm != own.realm {
		if granting, err = s.conf.exchange(own, granting, principal{"krbtgt/" + realm, own.realm}, false); err != nil {
			return ticket{}, err
		}
	}
	return s.conf.exchange(own, granting, principal{s.service + "/" + host, realm}, false)
}

// exchange asks the KDC of the service's realm for a ticket, or to renew the granting ticket.
func (c *krb5Conf) exchange(own principal, granting ticket, service principal, renew bool) (ticket, error) {
	config := c.library()
	config.LibDefaults.DefaultTGSEnctypeIDs, config.LibDefaults.Canonicalize = aesTypes, !renew
	kdc := client.NewWithKeytab(own.name, own.realm, nil, config)
	defer kdc.Destroy()
	_, reply, err := kdc.TGSREQGenerateAndExchange(service.parts(), service.realm, granting.Ticket, granting.key, renew)
	if err != nil {
		return ticket{}, fmt.Errorf("get a Kerberos ticket for %s: %w", service, err)
	}
	return issued(reply.KDCRepFields), nil
}

// libraryLabels matches the names of gokrb5's layers, which it puts before each part of an error.
var libraryLabels = regexp.MustCompile(`\[Root cause: \w+\] |\w+_Error: |(AS|TGS) Exchange Error: |KRB Error: \(\d+\) `)

// explain goes by the error's text, which is all that gokrb5 keeps of the KDC's error code.
func (s *ticketSource) explain(host string, err error) *Problem {
	if known, ok := errors.AsType[*Problem](err); ok {
		return known
	}
	cause, _ := errors.AsType[krberror.Krberror](err)
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	problem := &Problem{Cause: errors.New(libraryLabels.ReplaceAllString(err.Error(), "")), Fix: "see the KDC's log", Permanent: true}
	switch {
	case cause.RootCause == krberror.NetworkingError || says("KDC_ERR_SVC_UNAVAILABLE"):
		problem.Fix, problem.Permanent = "check the realm's kdc in "+s.conf.name+", and that it can be reached from here", false
	case says("KDC_ERR_C_PRINCIPAL_UNKNOWN"):
		problem.Fix = "the KDC does not know that principal, so check --sasl-user and the keytab"
	case says("KDC_ERR_S_PRINCIPAL_UNKNOWN"):
		problem.Fix = fmt.Sprintf("check --sasl-kerberos-service and [domain_realm] in %s, and name the brokers as their principals do, which may not be %s", s.conf.name, host)
	case says("KDC_ERR_PREAUTH_FAILED") || says("KRB_AP_ERR_BAD_INTEGRITY") || cause.RootCause == krberror.DecryptingError:
		problem.Fix = "the key is not the one that the KDC has, so export the keytab again, or run kinit"
	case says("KRB_AP_ERR_SKEW") || says("clock skew"):
		problem.Fix = "set this machine's clock"
	case says("KRB_AP_ERR_TKT_EXPIRED"):
		problem.Fix = "run kinit"
	case says("KDC_ERR_ETYPE_NOSUPP"):
		problem.Fix = "give this principal and the brokers' AES keys"
	}
	return problem
}
