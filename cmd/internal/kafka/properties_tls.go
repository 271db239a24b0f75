package kafka

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"

	"chunkline/source/userfile"
)

// tls reads the ssl.* properties.
func (f *propertyFile) tls() TLS {
	t := f.verification("ssl.")
	if versions := f.list("ssl.enabled.protocols"); len(versions) > 0 {
		switch older, newer := slices.Contains(versions, "TLSv1.2"), slices.Contains(versions, "TLSv1.3"); {
		case !older && !newer:
			f.problemf("cannot honour ssl.enabled.protocols unless it has TLSv1.2 or TLSv1.3")
		case !older:
			t.minVersion = tls.VersionTLS13
		case !newer:
			t.maxVersion = tls.VersionTLS12
		}
	}
	if f.oneOf("ssl.protocol", "TLS", "TLSv1.2", "TLSv1.3") == "TLSv1.2" {
		t.maxVersion = tls.VersionTLS12
	}

	inline := f.take("ssl.keystore.key") + f.take("ssl.keystore.certificate.chain")
	if s, ok := f.store("ssl.keystore", inline, f.take("ssl.key.password")); ok {
		var err error
		if t.Certificate, err = userfile.Reloading(f.log, clientCertificate, parseWith(s, store.identity), s.file); err != nil {
			f.problemf("%w", err)
		}
	}
	return t
}

// verification reads the properties with the prefix that say how a server's certificate is checked.
func (f *propertyFile) verification(prefix string) TLS {
	t := TLS{Enabled: true}
	// An empty value is how Java's client is told not to check the server's name.
	identification := prefix + "endpoint.identification.algorithm"
	_, given := f.unread[identification]
	t.skipHostnameCheck = f.oneOf(identification, "https") == "" && given

	if s, ok := f.store(prefix+"truststore", f.take(prefix+"truststore.certificates"), ""); ok {
		var err error
		if t.CAs, err = userfile.Load(parseWith(s, store.trusted), s.file); err != nil {
			f.problemf("%w", err)
		}
	}
	return t
}

// store returns the settings of a store, if the file has one. inline is PEM from the file itself.
func (f *propertyFile) store(prefix, inline, keyPassword string) (s store, ok bool) {
	s = store{pem: f.oneOf(prefix+".type", "JKS", "PKCS12", "PEM") == "PEM", password: f.take(prefix + ".password")}
	s.keyPassword = cmp.Or(keyPassword, s.password)
	switch location := f.take(prefix + ".location"); {
	case location != "" && inline != "":
		f.problemf("%s.location is given beside PEM in the file itself; remove one", prefix)
	case location != "":
		s.file = userfile.File{Setting: prefix + ".location", Name: location, Binary: !s.pem}
		return s, true
	case inline != "":
		s.file, s.data, s.pem = userfile.File{Setting: "the PEM of " + prefix}, []byte(inline), true
		return s, true
	}
	return s, false
}

// parseWith returns a function that makes a value of the content of a store's file.
func parseWith[T any](s store, parse func(store) (T, error)) func(contents [][]byte) (T, error) {
	return func(contents [][]byte) (T, error) {
		loaded := s
		if s.file.Name != "" {
			loaded.data = contents[0]
		}
		value, err := parse(loaded)
		if err != nil {
			return value, fmt.Errorf("%s: %w", s.file.Setting, err)
		}
		return value, nil
	}
}
