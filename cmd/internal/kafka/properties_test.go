package kafka

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

var quiet = slog.New(slog.DiscardHandler)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeTemp(t *testing.T, content string) string {
	name := filepath.Join(t.TempDir(), "file")
	noError(t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

func summary(s Settings) string {
	l := s.Login
	return strings.Join(strings.Fields(fmt.Sprintln(s.Brokers, s.TLS.Enabled, l.Mechanism, l.User, l.password(), l.TokenURL, l.Scopes, l.Extensions)), " ")
}

const (
	plainLogin   = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "
	oauthJAAS    = "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\nsasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
	kerberosJAAS = "security.protocol=SASL_PLAINTEXT\nsasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required "
	mskJAAS      = "security.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM\nsasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required"
)

func TestPropertiesAsPeopleWriteThem(t *testing.T) {
	const (
		usual = "# Kafka\nbootstrap.servers=a:1,b:2\n" + plainLogin + "\\\n  username=\"edge\" \\\n  password=\"p=${x}#;\";\n"
		want  = "[a:1 b:2] true PLAIN edge p=${x}#; [] map[]"
		oauth = "[] true OAUTHBEARER edge s https://idp/token [a b] map[]"
	)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(usual)
	noError(t, err)
	for name, c := range map[string]struct{ text, want string }{
		"usual":           {usual, want},
		"CRLF":            {strings.ReplaceAll(usual, "\n", "\r\n"), want},
		"CR":              {strings.ReplaceAll(usual, "\n", "\r"), want},
		"byte-order mark": {"\uFEFF" + usual, want},
		"UTF-16":          {wide, want},
		"single quotes":   {strings.ReplaceAll(usual, `"`, `'`), want},
		"spaces":          {strings.NewReplacer("servers=a:1,", "servers : a:1 , ", "=SASL_SSL", " = sasl_ssl \t").Replace(usual), want},
		"the last wins":   {"bootstrap.servers=old:1\n" + usual, want},
		"a vendor's":      {usual + "acks=all\nclient.dns.lookup=use_all_dns_ips\nschema.registry.url=https://x\nkey.serializer=a.B\n", want},
		"escapes":         {plainLogin + `username=edge password="\u00e9\\\\\\"";`, `[] true PLAIN edge é\" [] map[]`},
		"switched off":    {"security.protocol=PLAINTEXT\nsasl.mechanism=GSSAPI\nssl.truststore.location=missing\n", "[] false [] map[]"},
		"MSK":             {mskJAAS + ";\nsasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler", "[] true AWS_MSK_IAM [] map[]"},
		"OAuth in JAAS": {
			oauthJAAS + `clientId="edge" clientSecret="s" scope="a b" extension_logicalCluster="lkc-1";` + "\nsasl.oauthbearer.token.endpoint.url=https://idp/token",
			strings.Replace(oauth, "map[]", "map[logicalCluster:lkc-1]", 1),
		},
		"OAuth in properties": {
			oauthJAAS + ";\nsasl.oauthbearer.token.endpoint.url=https://idp/token\nsasl.oauthbearer.scope=a b\n" +
				"sasl.oauthbearer.client.credentials.client.id=edge\nsasl.oauthbearer.client.credentials.client.secret=s", oauth,
		},
		"OAuth for Strimzi": {oauthJAAS + `oauth.client.id=edge oauth.client.secret=s oauth.scope="a b" oauth.token.endpoint.uri="https://idp/token";`, oauth},
	} {
		if s, err := ReadProperties(writeTemp(t, c.text), quiet); err != nil || summary(s) != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, summary(s), err, c.want)
		}
	}
}

func TestPropertiesAreRefusedByName(t *testing.T) {
	for text, want := range map[string]string{
		"linger.ms=5\nretries=3\n":                        "cannot honour linger.ms, retries",
		"acks=1":                                          "acks",
		"config.providers=file":                           "config.providers",
		"enable.idempotence=false":                        "enable.idempotence",
		"compression.type=snappy":                         "compression.type",
		"group.id=hunter2":                                "group.id",
		"request.timeout.ms=30s":                          "request.timeout.ms",
		"security.protocol=hunter2":                       "security.protocol",
		"sasl.mechanism=PLAIN":                            "need a security.protocol",
		"security.protocol=SASL_SSL\nsasl.mechanism=NTLM": "sasl.mechanism",
		strings.Replace(plainLogin, "sasl.mechanism=PLAIN", "", 1) + ";": "for the sasl.mechanism GSSAPI",
		kerberosJAAS + "useKeyTab=true;":                                 "both useKeyTab=true and keyTab",
		kerberosJAAS + `ticketCache="a";`:                                "useTicketCache=true",
		kerberosJAAS + "useFirstPass=true;":                              "useFirstPass",
		"security.protocol=SSL\nssl.cipher.suites=A":                     "ssl.cipher.suites",
		"security.protocol=SSL\nssl.enabled.protocols=TLSv1.1":           "ssl.enabled.protocols",
		"security.protocol=SSL\nssl.truststore.location=missing":         "ssl.truststore.location",
		mskJAAS + ` awsRoleArn="hunter2";`:                               "awsRoleArn",
		oauthJAAS + ";\nsasl.login.callback.handler.class=own.Way":       "sasl.login.callback.handler.class",
		plainLogin + "\nusername=\"a\"\npassword=\"hunter2\";":           `needs \`,
		plainLogin + `username="a" password="hunter2;`:                   "sasl.jaas.config is not one entry",
		"client.id=hunter2\\u12":                                         "malformed",
		"hunter2":                                                        "not a Kafka property",
	} {
		if _, err := ReadProperties(writeTemp(t, text), quiet); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want an error with %q and no value", text, err, want)
		}
	}
}

func TestQuotedProtocolIsNotCalledMissing(t *testing.T) {
	_, err := ReadProperties(writeTemp(t, "security.protocol=\"SASL_SSL\"\nsasl.mechanism=PLAIN\n"), quiet)
	if err == nil || !strings.HasSuffix(err.Error(), "security.protocol unless it is PLAINTEXT or SSL or SASL_PLAINTEXT or SASL_SSL") {
		t.Errorf("got %v", err)
	}
}
