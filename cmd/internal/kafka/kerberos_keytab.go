package kafka

import (
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"

	"chunkline/source/userfile"
)

// keytabIdentity logs in to the KDC with a keytab, which it reads again for each login.
type keytabIdentity struct {
	conf     *krb5Conf
	own      principal
	keys     func() *keytab.Keytab // only the principal's newest
	granting ticket
}

func openKeytab(name, user string, conf *krb5Conf, log *slog.Logger) (_ *keytabIdentity, err error) {
	const setting = "--sasl-kerberos-keytab"
	k := &keytabIdentity{conf: conf}
	k.keys, err = userfile.Reloading(log, "Kerberos keytab", func(contents [][]byte) (*keytab.Keytab, error) {
		all := keytab.New()
		if !parses(all.Unmarshal, contents[0]) || len(all.Entries) == 0 {
			return nil, fmt.Errorf("%s: %s is not a keytab, or is cut short", setting, name)
		}
		if k.own == (principal{}) {
			own, err := choosePrincipal(all, user, conf.defaults["default_realm"])
			if err != nil {
				return nil, fmt.Errorf("%s: %s %w", setting, name, err)
			}
			k.own = own
		}
		keys := newestKeys(all, k.own)
		if len(keys.Entries) == 0 {
			return nil, fmt.Errorf("%s: %s has no AES or RC4 key of %s", setting, name, k.own)
		}
		return keys, nil
	}, userfile.File{Setting: setting, Name: strings.TrimPrefix(name, "FILE:"), Binary: true})
	return k, err
}

// parses reports whether one of gokrb5's parsers takes data. They panic on a file that is cut short, and their
// errors may quote its keys.
func parses(unmarshal func([]byte) error, data []byte) (ok bool) {
	defer func() { _ = recover() }()
	return unmarshal(slices.Clip(data)) == nil
}

func principalsOf(keys *keytab.Keytab) (all []principal) {
	for _, entry := range keys.Entries {
		all = append(all, principal{strings.Join(entry.Principal.Components, "/"), entry.Principal.Realm})
	}
	return all
}

// choosePrincipal returns the one that the user has named, or else the keytab's only one.
func choosePrincipal(keys *keytab.Keytab, user, defaultRealm string) (principal, error) {
	var names []string
	var matching []principal
	for _, p := range principalsOf(keys) {
		if p == (principal{user, defaultRealm}) {
			return p, nil
		}
		if slices.Contains(names, p.String()) {
			continue
		}
		if names = append(names, p.String()); user == "" || p.matches(user) {
			matching = append(matching, p)
		}
	}
	if len(matching) != 1 {
		return principal{}, errors.New("has the keys of " + strings.Join(names, ", ") + "; give one of those as --sasl-user")
	}
	return matching[0], nil
}

// newestKeys returns the principal's keys of the highest version, the strongest first.
func newestKeys(all *keytab.Keytab, own principal) *keytab.Keytab {
	owners := principalsOf(all)
	var version uint32
	for i, entry := range all.Entries {
		if owners[i] == own {
			version = max(version, entry.KVNO)
		}
	}
	keys := keytab.New()
	for _, kind := range append(slices.Clip(aesTypes), etypeID.RC4_HMAC) {
		for i, entry := range all.Entries {
			if owners[i] == own && entry.KVNO == version && entry.Key.KeyType == kind {
				keys.Entries = append(keys.Entries, entry)
			}
		}
	}
	return keys
}

func (k *keytabIdentity) principal() principal { return k.own }

// wantedVersion matches gokrb5's complaint that the KDC's reply is for a key of another version.
var wantedVersion = regexp.MustCompile(`matching key not found in keytab.* kvno: ([1-9]\d*)`)

func (k *keytabIdentity) grantingTicket() (ticket, error) {
	if wallClock().Before(k.granting.due) {
		return k.granting, nil
	}
	keys := *k.keys()
	granting, err := k.logIn(&keys)
	// A keytab that was made from a password has whatever version its maker typed. Other clients disregard it.
	if match := wantedVersion.FindStringSubmatch(fmt.Sprint(err)); match != nil {
		version, _ := strconv.ParseUint(match[1], 10, 32)
		keys.Entries = slices.Clone(keys.Entries)
		for i := range keys.Entries {
			keys.Entries[i].KVNO = uint32(version)
		}
		granting, err = k.logIn(&keys)
	}
	if err != nil {
		return ticket{}, fmt.Errorf("log in to Kerberos as %s: %w", k.own, err)
	}
	k.granting = granting
	return granting, nil
}

func (k *keytabIdentity) logIn(keys *keytab.Keytab) (ticket, error) {
	var kinds []int32
	for _, entry := range keys.Entries {
		kinds = append(kinds, entry.Key.KeyType)
	}
	granting, err := k.offer(keys, kinds)
	if err != nil && strings.Contains(err.Error(), "KDC_ERR_ETYPE_NOSUPP") {
		return k.offer(keys, append(kinds, aesTypes...))
	}
	return granting, err
}

// offer makes one attempt to log in. The KDC chooses from the kinds twice: the principal's key, which the keytab must
// have, and the session key, which it may be unable to make of the keytab's kinds.
func (k *keytabIdentity) offer(keys *keytab.Keytab, kinds []int32) (ticket, error) {
	config := k.conf.library()
	config.LibDefaults.DefaultTktEnctypeIDs = kinds
	request, err := messages.NewASReqForTGT(k.own.realm, config, k.own.parts())
	if err != nil {
		return ticket{}, err
	}
	// Active Directory does not answer gokrb5's negotiation of FAST as gokrb5 demands.
	reply, err := client.NewWithKeytab(k.own.name, k.own.realm, keys, config, client.DisablePAFXFAST(true)).ASExchange(k.own.realm, request, 0)
	return issued(reply.KDCRepFields), err
}
