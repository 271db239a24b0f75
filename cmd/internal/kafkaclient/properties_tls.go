package kafkaclient

import (
	"cmp"
	"crypto/tls"
	"os"
	"slices"
)

// tls reads the ssl.* properties.
func (f *propertyFile) tls() TLS {
	t := TLS{Enabled: true}
	// An empty value is how Java's client is told not to check the broker's name.
	const identification = "ssl.endpoint.identification.algorithm"
	_, given := f.unread.Get(identification)
	t.skipHostnameCheck = f.oneOf(identification, "https") == "" && given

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

	if origin, read := f.store("ssl.truststore", f.take("ssl.truststore.certificates"), ""); read != nil {
		s, err := read()
		if err == nil {
			t.CAs, err = s.trusted()
		}
		if err != nil {
			f.problemf("%s: %w", origin, err)
		}
	}
	inline := f.take("ssl.keystore.key") + f.take("ssl.keystore.certificate.chain")
	if origin, read := f.store("ssl.keystore", inline, f.take("ssl.key.password")); read != nil {
		var err error
		t.Certificate, err = Reloading(func() (tls.Certificate, error) {
			s, err := read()
			if err != nil {
				return tls.Certificate{}, err
			}
			return s.identity()
		})
		if err != nil {
			f.problemf("%s: %w", origin, err)
		}
	}
	return t
}

// store returns a store's name for errors, and a function that reads it, which
// is nil if the file has no such store. inline is PEM from the file itself.
func (f *propertyFile) store(prefix, inline, keyPassword string) (origin string, read func() (store, error)) {
	s := store{pem: f.oneOf(prefix+".type", "JKS", "PKCS12", "PEM") == "PEM", password: f.take(prefix + ".password")}
	s.keyPassword = cmp.Or(keyPassword, s.password)
	switch location := f.take(prefix + ".location"); {
	case location != "" && inline != "":
		f.problemf("%s.location is given beside PEM in the file itself; remove one", prefix)
	case location != "":
		return prefix + ".location", func() (loaded store, err error) {
			loaded = s
			loaded.data, err = os.ReadFile(location)
			return loaded, err
		}
	case inline != "":
		s.data, s.pem = []byte(inline), true
		return "the PEM of " + prefix, func() (store, error) { return s, nil }
	}
	return "", nil
}
