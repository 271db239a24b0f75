package kafka

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/spnego"

	"chunkline/deploy/testing/services"
	"chunkline/source/retry"
)

const brokerHost = "broker.data.test" // only a name in tickets, which nothing looks up

// realm is a KDC that knows a broker and the user edge.
type realm struct {
	*services.KDC
	t            *testing.T
	broker, edge string // keytabs
}

func startRealm(t *testing.T, name string) realm {
	kdc, err := services.StartKDC(t.Context(), t.TempDir(), name)
	if errors.Is(err, services.ErrNotInstalled) || errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	noError(t, err)
	t.Cleanup(kdc.Kill)
	r := realm{KDC: kdc, t: t}
	r.broker, err = kdc.AddPrincipal("kafka/"+brokerHost, time.Hour)
	noError(t, err)
	r.edge, err = kdc.AddPrincipal("edge", time.Hour)
	noError(t, err)
	return r
}

func (r realm) open(user string, k Kerberos) kerberosMechanism {
	r.t.Helper()
	if k.Config == "" {
		k.Config = r.Config
	}
	m, err := kerberosLogin(Login{User: user, Kerberos: k}, quiet)
	noError(r.t, err)
	return m.(kerberosMechanism)
}

// logIn returns whom the broker's keytab finds in the ticket of a login.
func (r realm) logIn(m kerberosMechanism) (string, error) {
	_, first, err := m.Authenticate(r.t.Context(), strings.ToUpper(brokerHost)+":9092")
	if err != nil {
		return "", err
	}
	var token spnego.KRB5Token
	keys, err := keytab.Load(r.broker)
	if err = errors.Join(err, token.Unmarshal(first)); err == nil {
		err = token.APReq.Ticket.DecryptEncPart(keys, nil)
	}
	holder := token.APReq.Ticket.DecryptedEncPart
	return holder.CName.PrincipalNameString() + "@" + holder.CRealm, err
}

func (r realm) wantLogin(m kerberosMechanism, want string) {
	r.t.Helper()
	if got, err := r.logIn(m); err != nil || got != want {
		r.t.Errorf("logged in as %s, %v; want %s", got, err, want)
	}
}

func (r realm) await(what string, check func() error) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*time.Minute)
	defer cancel()
	if err := (retry.Policy{Initial: 20 * time.Millisecond, Max: 100 * time.Millisecond}).Do(ctx, check); err != nil {
		r.t.Fatalf("wait for %s: %v", what, err)
	}
}

// age makes every ticket that came from the keytab due, and with expired also ends it.
func age(m kerberosMechanism, expired bool) {
	s := m.tickets
	s.fetching.Lock()
	s.identity.(*keytabIdentity).granting = ticket{}
	s.fetching.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.held[brokerHost]
	if t.due = (time.Time{}); expired {
		t.expiry = time.Time{}
	}
	s.held[brokerHost] = t
}

func isProblem(err error, permanent bool, text string) bool {
	problem, ok := errors.AsType[*Problem](err)
	return ok && problem.Permanent == permanent && strings.Contains(problem.Error(), text)
}

func TestManyLoginsShareOneTicketThroughAnOutageAndANewKey(t *testing.T) {
	t.Parallel()
	r := startRealm(t, "CORP.TEST")
	m := r.open("", Kerberos{Keytab: r.edge})
	var logins sync.WaitGroup
	for range 64 {
		logins.Go(func() { r.wantLogin(m, "edge@CORP.TEST") })
	}
	if logins.Wait(); r.Issued("edge", "kafka") != 1 {
		t.Errorf("the KDC issued %d tickets for 64 logins", r.Issued("edge", "kafka"))
	}

	r.Kill()
	age(m, false)
	r.await("the renewal to fail", func() error {
		r.wantLogin(m, "edge@CORP.TEST")
		if _, failure := m.tickets.lookUp(brokerHost); failure == nil {
			return errors.New("it has not")
		}
		return nil
	})
	age(m, true)
	for _, m := range []kerberosMechanism{m, r.open("", Kerberos{Keytab: r.edge})} {
		if _, err := r.logIn(m); !isProblem(err, false, "check the realm's kdc") {
			t.Errorf("without a ticket or a KDC: %v", err)
		}
	}

	// The new keys are added to a copy, which then has both versions.
	old, err := os.ReadFile(r.edge)
	noError(t, err)
	rotated := writeTemp(t, string(old))
	noError(t, r.Admin("ktadd", "-k", rotated, "edge"))
	noError(t, r.Start(t.Context()))
	r.await("the old key to be refused", func() error {
		if _, err := r.logIn(m); !isProblem(err, false, "export the keytab again") {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
	if _, err := r.logIn(r.open("", Kerberos{Keytab: r.edge})); !isProblem(err, true, "export the keytab again") {
		t.Errorf("a start with the old key: %v", err)
	}
	noError(t, os.Rename(rotated, r.edge))
	r.await("a login with the new key", func() error { _, err := r.logIn(m); return err })
}

func TestKeytabsAsPeopleMakeThem(t *testing.T) {
	t.Parallel()
	r := startRealm(t, "CORP.TEST")
	weaker := filepath.Join(t.TempDir(), "keytab")
	noError(t, r.Admin("ktadd", "-k", weaker, "-e", "aes128-cts-hmac-sha256-128:normal", "edge"))
	r.wantLogin(r.open("", Kerberos{Keytab: weaker}), "edge@CORP.TEST")

	noError(t, r.Admin("modprinc", "-kvno", "7", "edge"))
	r.wantLogin(r.open("", Kerberos{Keytab: weaker}), "edge@CORP.TEST")

	noError(t, r.Admin("ktadd", "-k", weaker, "-norandkey", "kafka/"+brokerHost))
	for _, user := range []string{"edge", "edge@CORP.TEST"} {
		r.wantLogin(r.open(user, Kerberos{Keytab: weaker}), "edge@CORP.TEST")
	}
	if _, err := r.logIn(r.open("edge", Kerberos{Keytab: weaker, Service: "bus"})); !isProblem(err, true, "--sasl-kerberos-service") {
		t.Errorf("with another service's name: %v", err)
	}

	cache := filepath.Join(t.TempDir(), "cache")
	noError(t, r.Kinit("edge", weaker, cache))
	cut := func(name string) string {
		data, err := os.ReadFile(name)
		noError(t, err)
		return writeTemp(t, string(data[:50]))
	}
	for want, l := range map[string]Login{
		"give one of those as --sasl-user": {Kerberos: Kerberos{Keytab: weaker}},
		"has the keys of edge@CORP.TEST":   {User: "other", Kerberos: Kerberos{Keytab: r.edge}},
		"is not a keytab, or is cut short": {Kerberos: Kerberos{Keytab: cut(r.edge)}},
		"is not a ticket cache":            {Kerberos: Kerberos{Cache: cut(cache)}},
		"run kinit other":                  {User: "other", Kerberos: Kerberos{Cache: cache}},
		"run kinit, or give":               {Kerberos: Kerberos{Cache: cache + "-missing"}},
		"run kinit -c FILE:":               {Kerberos: Kerberos{Cache: "KEYRING:persistent:0"}},
		"give only one":                    {Kerberos: Kerberos{Keytab: r.edge, Cache: cache}},
		"before the slash":                 {Kerberos: Kerberos{Keytab: r.edge, Service: "kafka/" + brokerHost}},
	} {
		l.Kerberos.Config = r.Config
		if _, err := kerberosLogin(l, quiet); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\x05") {
			t.Errorf("got %q, want an error with %q and none of the file", err, want)
		}
	}
}

func TestTicketCacheIsRenewed(t *testing.T) {
	t.Parallel()
	r := startRealm(t, "CORP.TEST")
	dir := filepath.Join(t.TempDir(), "caches")
	noError(t, r.Kinit("edge", r.edge, "DIR:"+dir, "-r", "1d"))
	m := r.open("", Kerberos{Cache: "DIR:" + dir})
	r.wantLogin(m, "edge@CORP.TEST")

	c := m.tickets.identity.(*cacheIdentity)
	aged := c.cached()
	aged.due, aged.expiry = time.Time{}, time.Now().Add(10*time.Minute)
	c.cached = func() cachedTicket { return aged }
	for range 2 {
		if got, err := c.grantingTicket(); err != nil || time.Until(got.expiry) < 30*time.Minute {
			t.Errorf("the ticket lasts until %s, %v", got.expiry, err)
		}
	}
	if n := r.Issued("edge", "krbtgt"); n != 2 {
		t.Errorf("the KDC issued %d granting tickets, want that of kinit and one renewal", n)
	}
}

func TestBrokersInAnotherRealm(t *testing.T) {
	t.Parallel()
	home, data := startRealm(t, "CORP.TEST"), startRealm(t, "DATA.TEST")
	for _, r := range []realm{home, data} {
		noError(t, r.Admin("addprinc", "-pw", "trust", "krbtgt/DATA.TEST@CORP.TEST"))
	}
	both := writeTemp(t, fmt.Sprintf("include %s\ninclude %s\n[libdefaults]\nudp_preference_limit = 1\n[domain_realm]\n.data.test = DATA.TEST\n", home.Config, data.Config))
	data.wantLogin(home.open("", Kerberos{Keytab: home.edge, Config: both}), "edge@CORP.TEST")
}
