package kafka

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKrb5ConfAsDistributionsWriteIt(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"corp":       "[libdefaults]\ndefault_realm = CORP.TEST\n[realms]\nCORP.TEST = {\n kdc = dc1.corp.test\n}\n",
		"corp.saved": "[libdefaults]\ndns_lookup_kdc = true\n",
	} {
		noError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	t.Setenv("KRB5_CONFIG", filepath.Join(dir, "missing")+string(filepath.ListSeparator)+writeTemp(t, "includedir "+dir+`
[libdefaults]
	# a comment
	dns_canonicalize_hostname = fallback
	default_realm = LATER.TEST
	dns_lookup_kdc = No
[realms]
	CORP.TEST = {
		kdc = [::1]
		kdc = dc2.corp.test:1088
		auth_to_local_names = {
			kdc = nobody
		}
		auth_to_local = RULE:[1:$1@$0](.*@CORP.TEST)s/@.*//
	}
	DATA.TEST =
	{
		kdc = kdc.data.test
	}
[domain_realm]
	.data.test = DATA.TEST
	Odd.Data.Test = ODD.TEST
`))
	c, err := readKrb5Conf("")
	noError(t, err)
	got := fmt.Sprintln(c.defaults["default_realm"], c.dnsLookup(), c.kdcs)
	if want := "CORP.TEST false map[CORP.TEST:[dc1.corp.test:88 [::1]:88 dc2.corp.test:1088] DATA.TEST:[kdc.data.test:88]]\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	for host, want := range map[string]string{"k1.eu.data.test": "DATA.TEST", "odd.data.test": "ODD.TEST", "k.odd.data.test": "ODD.TEST", "data.test": ""} {
		if got := c.realmOf(host); got != want {
			t.Errorf("%s is in the realm %q, want %q", host, got, want)
		}
	}
}

func TestWrongKrb5Conf(t *testing.T) {
	cycle := writeTemp(t, "")
	noError(t, os.WriteFile(cycle, []byte("include "+cycle), 0o600))
	for name, want := range map[string]string{
		cycle: "includes itself", writeTemp(t, "[realms]\n}\n"): "line 2", filepath.Join(t.TempDir(), "missing"): "missing",
	} {
		if _, err := readKrb5Conf(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestKerberosProperties(t *testing.T) {
	const keytab = `useKeyTab=true storeKey=true keyTab="/etc/edge.keytab" principal="edge@CORP.TEST"`
	for text, want := range map[string]string{
		keytab + ";\nsasl.kerberos.service.name=bus\nsasl.kerberos.min.time.before.relogin=1": "edge@CORP.TEST {/etc/edge.keytab  bus }",
		keytab + " useTicketCache=true serviceName=bus;\nsasl.mechanism=GSSAPI":               "edge@CORP.TEST {/etc/edge.keytab  bus }",
		`useTicketCache=true renewTGT=true ticketCache="/run/cc";`:                            " { /run/cc  }",
		"useTicketCache=true useKeyTab=false;":                                                " {   }",
	} {
		s, err := ReadProperties(writeTemp(t, kerberosJAAS+text), quiet)
		if got := fmt.Sprintf("%s %v", s.Login.User, s.Login.Kerberos); err != nil || s.Login.Mechanism != GSSAPI || got != want {
			t.Errorf("%s: got %s %q, %v; want %q", text, s.Login.Mechanism, got, err, want)
		}
	}
}
