package kafka

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	krbconfig "github.com/jcmturner/gokrb5/v8/config"

	"chunkline/source/userfile"
)

// krb5Conf is what chunkline needs of a krb5.conf. gokrb5's own parser does not follow includes, and fails on
// settings that distributions ship, such as dns_canonicalize_hostname = fallback.
type krb5Conf struct {
	name     string
	defaults map[string]string   // the section libdefaults
	kdcs     map[string][]string // by realm
	domains  map[string]string   // the section domain_realm
}

// maxIncludeDepth ends a cycle of includes.
const maxIncludeDepth = 8

var (
	krb5Include = regexp.MustCompile(`^(include|includedir)\s+([^=\s].*)$`)
	// krb5Included matches the files of a directory that MIT Kerberos includes, which leaves out editors' backups.
	krb5Included = regexp.MustCompile(`^([\w-]+|[^.].*\.conf)$`)
)

// readKrb5Conf reads the named file, or else those of KRB5_CONFIG, or else the system's. Only a named one must exist.
func readKrb5Conf(name string) (*krb5Conf, error) {
	c := &krb5Conf{name: name, defaults: map[string]string{}, kdcs: map[string][]string{}, domains: map[string]string{}}
	if name != "" {
		return c, c.read(name, 0)
	}
	system := "/etc/krb5.conf"
	if runtime.GOOS == "windows" {
		system = filepath.Join(os.Getenv("ProgramData"), "MIT", "Kerberos5", "krb5.ini")
	}
	c.name = cmp.Or(os.Getenv("KRB5_CONFIG"), system)
	for _, file := range filepath.SplitList(c.name) {
		if _, err := os.Stat(file); os.IsNotExist(err) {
			continue
		}
		if err := c.read(file, 0); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// read adds a file's settings. As in MIT Kerberos, the first value of a setting counts.
func (c *krb5Conf) read(name string, depth int) error {
	if depth > maxIncludeDepth {
		return fmt.Errorf("%s includes itself", name)
	}
	text, err := userfile.Text(name)
	if err != nil {
		return err
	}
	var path []string // the section, and the blocks that are open in it
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSpace(line)
		key, value, isSetting := strings.Cut(line, "=")
		key, value = strings.TrimRight(key, " \t*"), strings.Trim(value, " \t\"")
		switch include := krb5Include.FindStringSubmatch(line); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case include != nil:
			if err := c.include(include[2], include[1] == "includedir", depth+1); err != nil {
				return fmt.Errorf("%s, line %d: %w", name, i+1, err)
			}
		case line[0] == '[':
			section, _, _ := strings.Cut(line[1:], "]")
			path = []string{section}
		case path == nil: // MIT Kerberos takes any text before the first section for a comment
		case line[0] == '}' && len(path) > 1:
			path = path[:len(path)-1]
		case line == "{" && len(path) > 1: // it follows a line that ends in "="
		case !isSetting:
			return fmt.Errorf("%s, line %d: is not of the form NAME = VALUE", name, i+1)
		case value == "{" || strings.HasSuffix(line, "=") && path[0] == "realms" && len(path) == 1:
			path = append(path, key)
		default:
			c.set(path, key, value)
		}
	}
	return nil
}

func (c *krb5Conf) include(name string, isDir bool, depth int) error {
	if !isDir {
		return c.read(name, depth)
	}
	entries, err := os.ReadDir(name)
	for _, entry := range entries {
		if err == nil && !entry.IsDir() && krb5Included.MatchString(entry.Name()) {
			err = c.read(filepath.Join(name, entry.Name()), depth)
		}
	}
	return err
}

func (c *krb5Conf) set(path []string, key, value string) {
	switch {
	case len(path) == 1 && path[0] == "libdefaults":
		c.defaults[key] = cmp.Or(c.defaults[key], value)
	case len(path) == 1 && path[0] == "domain_realm":
		key = strings.ToLower(key)
		c.domains[key] = cmp.Or(c.domains[key], value)
	case len(path) == 2 && path[0] == "realms" && key == "kdc":
		for _, address := range strings.Fields(value) {
			if address[0] == '#' || address[0] == ';' {
				break
			}
			if _, _, err := net.SplitHostPort(address); err != nil {
				address = net.JoinHostPort(strings.Trim(address, "[]"), "88")
			}
			c.kdcs[path[1]] = append(c.kdcs[path[1]], address)
		}
	}
}

// dnsLookup reports whether the KDCs of a realm that has none listed are looked up in DNS.
func (c *krb5Conf) dnsLookup() bool {
	setting := cmp.Or(c.defaults["dns_lookup_kdc"], c.defaults["dns_fallback"])
	return !slices.Contains([]string{"false", "no", "n", "off", "nil", "0"}, strings.ToLower(setting))
}

// realmOf returns the realm of the longest entry of domain_realm that covers a host, or "".
func (c *krb5Conf) realmOf(host string) string {
	for domain := host; domain != ""; {
		if realm := c.domains[domain]; realm != "" {
			return realm
		}
		_, domain, _ = strings.Cut(domain, ".")
		if realm := c.domains["."+domain]; realm != "" {
			return realm
		}
	}
	return ""
}

// library returns the settings for one gokrb5 client, which shuffles its lists of KDCs in place.
func (c *krb5Conf) library() *krbconfig.Config {
	config := krbconfig.New()
	config.LibDefaults.DNSLookupKDC = c.dnsLookup()
	if limit, err := strconv.Atoi(c.defaults["udp_preference_limit"]); err == nil {
		config.LibDefaults.UDPPreferenceLimit = max(limit, 1)
	}
	for realm, kdcs := range c.kdcs {
		config.Realms = append(config.Realms, krbconfig.Realm{Realm: realm, KDC: slices.Clone(kdcs)})
	}
	return config
}
