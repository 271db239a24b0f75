package kafka

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/charmap"

	"chunkline/source/userfile"
)

// ReadProperties reads a Java client.properties. One error names all that cannot
// be honoured. No error repeats a value other than a file's name, since a typo
// can put a secret anywhere.
func ReadProperties(name string, log *slog.Logger) (Settings, error) {
	data, err := userfile.TextIn(name, charmap.ISO8859_1) // as Java reads it
	if err != nil {
		return Settings{}, err
	}
	// The library would end a continued line at the LF of a CRLF.
	text := strings.ReplaceAll(string(data), "\r\n", "\n")
	parsed, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes([]byte(text))
	if err != nil {
		return Settings{}, fmt.Errorf("%s is malformed%s; write lines of NAME=VALUE, and a backslash as two", name, strings.ToLower(errorLine.FindString(err.Error())))
	}
	file := &propertyFile{unread: parsed.Map(), log: log}
	s := file.settings()
	if file.refuseUnread(); len(file.problems) > 0 {
		return Settings{}, fmt.Errorf("%s: %w", name, errors.Join(file.problems...))
	}
	return s, nil
}

var (
	errorLine = regexp.MustCompile(` Line \d+`)
	// ignoredKey matches the keys of serializers and schema registries, which have no part in a connection.
	ignoredKey = regexp.MustCompile(`^((key|value)\.(de)?serializer$|schema\.registry\.|basic\.auth\.|bearer\.auth\.)`)
	// keyName matches what has the form of a setting's name, and so is no stray piece of a secret.
	keyName = regexp.MustCompile(`^([a-z][a-z0-9]*(\.[a-z][a-z0-9_]*)+|retries)$`)
)

// propertyFile hands out each property once, so that the rest can be refused.
type propertyFile struct {
	unread   map[string]string
	problems []error
	log      *slog.Logger
}

func (f *propertyFile) problemf(format string, args ...any) {
	f.problems = append(f.problems, fmt.Errorf(format, args...))
}

// take trims the value, as Kafka's client does.
func (f *propertyFile) take(key string) string {
	defer delete(f.unread, key)
	return strings.TrimSpace(f.unread[key])
}

// oneOf returns the choice that the property has, in any case, or "".
func (f *propertyFile) oneOf(key string, choices ...string) string {
	value := f.take(key)
	if i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, value) }); i >= 0 {
		return choices[i]
	}
	if value != "" {
		f.problemf("cannot honour %s unless it is %s", key, strings.Join(choices, " or "))
	}
	return ""
}

func (f *propertyFile) number(key string) int {
	value := f.take(key)
	n, err := strconv.ParseInt(value, 10, 32)
	if value != "" && (err != nil || n <= 0) {
		f.problemf("cannot honour %s unless it is a whole number above 0", key)
	}
	return int(n)
}

func (f *propertyFile) millis(key string) time.Duration {
	return time.Duration(f.number(key)) * time.Millisecond
}

func (f *propertyFile) list(key string) []string {
	return strings.Fields(strings.ReplaceAll(f.take(key), ",", " "))
}

func (f *propertyFile) settings() Settings {
	s := Settings{
		Brokers: f.list("bootstrap.servers"), ClientID: f.take("client.id"), Rack: f.take("client.rack"),
		RequestTimeout: f.millis("request.timeout.ms"), RetryBackoff: f.millis("retry.backoff.ms"),
		IdleTimeout: f.millis("connections.max.idle.ms"), MetadataMaxAge: f.millis("metadata.max.age.ms"),
		SessionTimeout: f.millis("session.timeout.ms"), Compression: f.oneOf("compression.type", "none", "lz4", "zstd"),
		maxRequestSize: f.number("max.request.size"),
	}
	// These say what chunkline does anyway.
	f.oneOf("acks", "all", "-1")
	f.oneOf("enable.idempotence", "true")
	f.oneOf("enable.auto.commit", "false")
	f.oneOf("auto.offset.reset", "earliest")
	f.oneOf("client.dns.lookup", "use_all_dns_ips")

	named := strings.TrimSpace(f.unread["security.protocol"]) != ""
	protocol := f.oneOf("security.protocol", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	if strings.HasPrefix(protocol, "SASL") {
		s.Login = f.login()
		s.Login.Plaintext = protocol == "SASL_PLAINTEXT"
	} else {
		f.skip("sasl.", named)
	}
	if strings.HasSuffix(protocol, "SSL") {
		s.TLS = f.tls()
	} else {
		f.skip("ssl.", named)
	}
	return s
}

// skip drops the properties that the protocol switches off. If the file names no
// protocol, Java would connect in the clear, which its writer cannot have meant.
func (f *propertyFile) skip(prefix string, protocolNamed bool) {
	before := len(f.unread)
	maps.DeleteFunc(f.unread, func(key, _ string) bool { return strings.HasPrefix(key, prefix) })
	if len(f.unread) < before && !protocolNamed {
		f.problemf("the %s* properties need a security.protocol", prefix)
	}
}

func (f *propertyFile) refuseUnread() {
	var names []string
	malformed := false
	for _, key := range slices.Sorted(maps.Keys(f.unread)) {
		switch {
		case ignoredKey.MatchString(key):
		case key == "group.id":
			f.problemf("cannot honour group.id, which may be another application's; remove it, and give a worker --group")
		case keyName.MatchString(key) && f.unread[key] != "":
			names = append(names, key)
		default:
			malformed = true
		}
	}
	if len(names) > 0 {
		f.problemf("cannot honour %s; remove that from a copy of the file", strings.Join(names, ", "))
	}
	if malformed {
		f.problemf(`a line is not a Kafka property with a value; a value that goes on in the next line needs \ as its line's last character`)
	}
}
