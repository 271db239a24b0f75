package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/messages"

	"chunkline/source/userfile"
)

const cacheSetting = "--sasl-kerberos-cache"

// cacheIdentity takes its ticket-granting ticket from the file that kinit writes, and reads that again whenever it
// needs one. It renews a renewable ticket in memory, and never writes to the file.
type cacheIdentity struct {
	conf    *krb5Conf
	file    string
	own     principal
	cached  func() cachedTicket
	renewed ticket
}

type cachedTicket struct {
	ticket
	renewTill time.Time
}

func openTicketCache(name, user string, conf *krb5Conf, log *slog.Logger) (_ *cacheIdentity, err error) {
	c := &cacheIdentity{conf: conf}
	if c.file, err = cacheFile(cmp.Or(name, os.Getenv("KRB5CCNAME"), conf.defaults["default_ccache_name"], "/tmp/krb5cc_%{uid}")); err != nil {
		return nil, fmt.Errorf("%s: %w", cacheSetting, err)
	}
	c.cached, err = userfile.Reloading(log, "Kerberos ticket cache", func(contents [][]byte) (cachedTicket, error) {
		holder, t, ok := parseTicketCache(contents[0])
		switch {
		case !ok:
			return t, fmt.Errorf("%s: %s is not a ticket cache with a ticket-granting ticket; run kinit", cacheSetting, c.file)
		case user != "" && !holder.matches(user):
			return t, fmt.Errorf("%s: %s has the tickets of %s; run kinit %s", cacheSetting, c.file, holder, user)
		case c.own == principal{}: // a later kinit as somebody else does not change who this process is
			c.own, user = holder, holder.String()
		}
		return t, nil
	}, userfile.File{Setting: cacheSetting, Name: c.file, Binary: true})
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; run kinit, or give --sasl-kerberos-keytab", err)
	}
	return c, err
}

// cacheType matches a prefix such as FILE:, but not a drive's letter.
var cacheType = regexp.MustCompile(`^([A-Z]{2,}):(.*)$`)

// cacheFile returns the file that a ticket cache's name stands for.
func cacheFile(name string) (string, error) {
	name = strings.NewReplacer("%{uid}", strconv.Itoa(os.Getuid()), "%{euid}", strconv.Itoa(os.Geteuid()), "%{TEMP}", os.TempDir()).Replace(name)
	typed := cacheType.FindStringSubmatch(name)
	switch {
	case typed == nil:
		return name, nil
	case typed[1] == "FILE" && typed[2] != "":
		return typed[2], nil
	case typed[1] == "DIR" && strings.HasPrefix(typed[2], ":"):
		return typed[2][1:], nil
	case typed[1] == "DIR":
		primary, err := userfile.Text(filepath.Join(typed[2], "primary"))
		return filepath.Join(typed[2], strings.TrimSpace(string(primary))), err
	}
	return "", fmt.Errorf("the ticket cache %s is not a file; run kinit -c FILE:PATH and give that path, or give --sasl-kerberos-keytab", name)
}

func parseTicketCache(data []byte) (holder principal, t cachedTicket, ok bool) {
	var cache credentials.CCache
	if !parses(cache.Unmarshal, data) {
		return holder, t, false
	}
	holder = principal{cache.GetClientPrincipalName().PrincipalNameString(), cache.GetClientRealm()}
	for _, entry := range slices.Backward(cache.GetEntries()) {
		var granting messages.Ticket
		if entry.Server.PrincipalName.PrincipalNameString() != "krbtgt/"+holder.realm || granting.Unmarshal(entry.Ticket) != nil {
			continue
		}
		start := entry.StartTime
		if start.Unix() == 0 {
			start = entry.AuthTime
		}
		return holder, cachedTicket{newTicket(granting, entry.Key, start, entry.EndTime.Sub(start)), entry.RenewTill}, true
	}
	return holder, t, false
}

func (c *cacheIdentity) principal() principal { return c.own }

func (c *cacheIdentity) grantingTicket() (ticket, error) {
	latest, now := c.cached(), wallClock()
	if c.renewed.expiry.After(latest.expiry) {
		latest.ticket = c.renewed
	}
	if now.After(latest.expiry) {
		return ticket{}, permanentf("run kinit, or give --sasl-kerberos-keytab",
			"the Kerberos ticket of %s in %s expired at %s", c.own, c.file, latest.expiry.Format(time.RFC3339))
	}
	if now.After(latest.due) && latest.renewTill.After(latest.expiry) {
		// The ticket is still good if this fails, and the request that it is wanted for meets any lasting cause.
		if renewed, err := c.conf.exchange(c.own, latest.ticket, principal{"krbtgt/" + c.own.realm, c.own.realm}, true); err == nil {
			c.renewed, latest.ticket = renewed, renewed
		}
	}
	return latest.ticket, nil
}
