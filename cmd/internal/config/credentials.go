package config

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strings"

	"chunkline/source/userfile"
)

// Secret returns a secret that is given as --NAME or, to keep it out of the
// process list, in the file --NAME-file. No error repeats it.
func Secret(name, value, file string) (string, error) {
	latest, err := ReloadingSecret(name, value, file, slog.New(slog.DiscardHandler))
	if err != nil {
		return "", err
	}
	return latest(), nil
}

// blankLines matches what editors add after a file's last word. Spaces on that word's line may belong to a password.
var blankLines = regexp.MustCompile(`[\r\n]\s*$`)

// ReloadingSecret is like Secret, for a secret whose file may be replaced while the program runs.
func ReloadingSecret(name, value, file string, log *slog.Logger) (func() string, error) {
	if file == "" {
		return func() string { return value }, nil
	}
	if value != "" {
		return nil, Usagef("--%s: is given beside --%[1]s-file", name)
	}
	latest, err := userfile.Reloading(log, name, func(contents [][]byte) (string, error) {
		secret := blankLines.ReplaceAllString(string(contents[0]), "")
		if secret == "" {
			return "", fmt.Errorf("--%s-file: %s is empty", name, file)
		}
		if strings.TrimSpace(secret) != secret {
			log.Warn("the secret begins or ends with a space, which counts as part of it", "file", file)
		}
		return secret, nil
	}, userfile.File{Setting: "--" + name + "-file", Name: file})
	if err != nil {
		return nil, UsageError{err}
	}
	return latest, nil
}

// IsLoopback reports whether HOST or HOST:PORT is this machine, so that a secret may go there without TLS.
// It looks up no name, since the answer could change.
func IsLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

var secretFlag = regexp.MustCompile(`^--[a-z-]*(password|secret|token)(=|$)`)

// RedactSecrets replaces an error of kong's parser that may quote a secret: one
// that begins with a dash, or the rest of one that the shell split.
func RedactSecrets(err error, args []string) error {
	for i, arg := range args[:max(len(args)-1, 0)] {
		if !secretFlag.MatchString(arg) {
			continue
		}
		name, _, joined := strings.Cut(arg, "=")
		if !joined && strings.HasPrefix(args[i+1], "-") || strings.HasPrefix(err.Error(), "unexpected argument") {
			return fmt.Errorf("an argument is out of place, and may be part of a secret; write %s='VALUE', or use %[1]s-file", name)
		}
	}
	return err
}

// Token is like Secret, for a value that must be valid in an HTTP header.
func Token(name, value, file string) (string, error) {
	value, err := Secret(name, value, file)
	// A token of spaces alone is refused, since no token would turn the protection off.
	if value = cmp.Or(strings.TrimSpace(value), value); strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", Usagef("--%s: must be one word of printable ASCII", name)
	}
	return value, err
}

// AWSRoots returns the PEM certificates in file or else in AWS_CA_BUNDLE, or nil if neither is set.
func AWSRoots(file string) ([]byte, error) {
	origin := "--s3-ca"
	if file == "" {
		origin = "AWS_CA_BUNDLE"
		if file = os.Getenv(origin); file == "" {
			return nil, nil
		}
	}
	data, err := userfile.Text(file)
	if err != nil {
		return nil, Usagef("%s: %w", origin, err)
	} else if !x509.NewCertPool().AppendCertsFromPEM(data) {
		return nil, Usagef("%s: %s holds no PEM certificate; export one with keytool -exportcert -rfc or openssl x509", origin, file)
	}
	return data, nil
}

// Listen listens at the address of --listen, unless check refuses to serve there.
func Listen(address string, check func(net.Addr) error) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if err := check(listener.Addr()); err != nil {
		listener.Close()
		return nil, UsageError{err}
	}
	return listener, nil
}
