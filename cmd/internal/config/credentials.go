package config

import (
	"crypto/x509"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// Secret returns a secret that is given as --NAME or, to keep it out of the
// process list, in the file --NAME-file. No error repeats it.
func Secret(name, value, file string) (string, error) {
	if file == "" {
		return value, nil
	}
	if value != "" {
		return "", Usagef("--%s: is given beside --%[1]s-file", name)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return "", Usagef("--%s-file: %w", name, err)
	}
	// Editors add line ends, and some a byte-order mark.
	if value = strings.TrimRight(strings.TrimPrefix(string(data), "\uFEFF"), "\r\n"); value == "" {
		return "", Usagef("--%s-file: %s is empty", name, file)
	}
	return value, nil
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
	if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", Usagef("--%s: must be one word of printable ASCII", name)
	}
	return value, err
}

// AWSRoots returns the system's CAs plus those in file or else in AWS_CA_BUNDLE, or nil if
// neither is set. The system's are kept since a private store may use a public token service.
func AWSRoots(file string) (*x509.CertPool, error) {
	origin := "--s3-ca"
	if file == "" {
		origin = "AWS_CA_BUNDLE"
		if file = os.Getenv(origin); file == "" {
			return nil, nil
		}
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if data, err := os.ReadFile(file); err != nil {
		return nil, Usagef("%s: %w", origin, err)
	} else if !roots.AppendCertsFromPEM(data) {
		return nil, Usagef("%s: %s holds no PEM certificate; export one with keytool -exportcert -rfc or openssl x509", origin, file)
	}
	return roots, nil
}
