package kafka

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// login reads the sasl.* properties.
func (f *propertyFile) login() Login {
	if strings.TrimSpace(f.unread["sasl.mechanism"]) == "" {
		f.unread["sasl.mechanism"] = GSSAPI // Java's default
	}
	l := Login{Mechanism: f.oneOf("sasl.mechanism", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", GSSAPI, MSKIAM)}
	service := f.take("sasl.kerberos.service.name")
	// These say how Java's client renews its tickets.
	for _, key := range []string{"kinit.cmd", "ticket.renew.window.factor", "ticket.renew.jitter", "min.time.before.relogin"} {
		f.take("sasl.kerberos." + key)
	}
	// These classes do what chunkline does for the mechanism. Any other has a login of its own.
	f.class("sasl.client.callback.handler.class", "IAMClientCallbackHandler")
	f.class("sasl.login.callback.handler.class", "OAuthBearerLoginCallbackHandler", "JaasClientOauthLoginCallbackHandler")
	f.class("sasl.oauthbearer.jwt.retriever.class", "ClientCredentialsJwtRetriever", "DefaultJwtRetriever")

	module, options, ok := parseJAAS(f.take("sasl.jaas.config"))
	if !ok {
		f.problemf(`sasl.jaas.config is not one entry of the form MODULE required NAME="VALUE" ...;`)
	} else if want := loginModules[l.Mechanism]; module != "" && want != "" && !strings.HasSuffix(module, "."+want) {
		f.problemf("cannot honour sasl.jaas.config for the sasl.mechanism %s unless its module is %s", l.Mechanism, want)
		return l
	}
	option := func(name string) string {
		defer delete(options, name)
		return options[name]
	}
	var password string
	switch l.Mechanism {
	case "":
		return l
	case "PLAIN":
		l.User, password = option("username"), option("password")
	case "SCRAM-SHA-256", "SCRAM-SHA-512":
		l.User, password, l.delegationToken = option("username"), option("password"), strings.EqualFold(option("tokenauth"), "true")
	case GSSAPI:
		l.User, l.Kerberos = option("principal"), f.kerberos(option)
		l.Kerberos.Service = cmp.Or(service, l.Kerberos.Service)
	case "OAUTHBEARER":
		// Each setting has three names: the one since Kafka 4.1, the one before it, and Strimzi's.
		l.User = cmp.Or(f.take("sasl.oauthbearer.client.credentials.client.id"), option("clientId"), option("oauth.client.id"))
		password = cmp.Or(f.take("sasl.oauthbearer.client.credentials.client.secret"), option("clientSecret"), option("oauth.client.secret"))
		l.Scopes = strings.Fields(cmp.Or(f.take("sasl.oauthbearer.scope"), option("scope"), option("oauth.scope")))
		l.TokenURL = cmp.Or(f.take("sasl.oauthbearer.token.endpoint.url"), option("oauth.token.endpoint.uri"))
		l.urlEncodeHeader = f.oneOf("sasl.oauthbearer.header.urlencode", "true", "false") == "true"
		l.endpointTLS = f.endpointTLS(options)
		l.Extensions = map[string]string{}
		for name := range options {
			if extension, ok := strings.CutPrefix(name, "extension_"); ok {
				l.Extensions[extension] = option(name)
			}
		}
	}
	if password != "" {
		l.Password = func() string { return password }
	}
	if len(options) > 0 {
		advice := "remove that from a copy of the file"
		if l.Mechanism == MSKIAM {
			advice = "choose the identity with AWS_PROFILE, whose profile may have a role_arn"
		}
		f.problemf("cannot honour %s in sasl.jaas.config; %s", strings.Join(slices.Sorted(maps.Keys(options)), ", "), advice)
	}
	return l
}

// kerberos takes the options of Java's Krb5LoginModule. Where they allow both a keytab and a ticket cache it takes
// the keytab, whose tickets never run out.
func (f *propertyFile) kerberos(option func(name string) string) Kerberos {
	isTrue := func(name string) bool { return strings.EqualFold(option(name), "true") }
	// These change nothing for a client that asks for no password and renews its tickets.
	for _, name := range []string{"storeKey", "doNotPrompt", "renewTGT", "refreshKrb5Config", "isInitiator", "client", "debug"} {
		option(name)
	}
	k := Kerberos{Service: option("serviceName")}
	keytab, cache, useKeytab, useCache := option("keyTab"), option("ticketCache"), isTrue("useKeyTab"), isTrue("useTicketCache")
	switch {
	case useKeytab && keytab != "":
		k.Keytab = keytab
	case useCache:
		k.Cache = cache
	case useKeytab || keytab != "":
		f.problemf("sasl.jaas.config needs both useKeyTab=true and keyTab")
	case cache != "":
		f.problemf("sasl.jaas.config needs useTicketCache=true with ticketCache")
	}
	return k
}

// endpointTLS takes from the JAAS options those that say how to check the token endpoint's certificate.
// They have the names of the brokers' properties, to which Strimzi adds "oauth." in front.
func (f *propertyFile) endpointTLS(options map[string]string) TLS {
	prefix := "ssl."
	for name := range options {
		if strings.HasPrefix(name, "oauth.ssl.") {
			prefix = "oauth.ssl."
		}
	}
	jaas := &propertyFile{unread: options}
	t := jaas.verification(prefix)
	for _, problem := range jaas.problems {
		f.problemf("in sasl.jaas.config, %w", problem)
	}
	return t
}

var loginModules = map[string]string{
	"PLAIN": "PlainLoginModule", "SCRAM-SHA-256": "ScramLoginModule", "SCRAM-SHA-512": "ScramLoginModule",
	"OAUTHBEARER": "OAuthBearerLoginModule", GSSAPI: "Krb5LoginModule", MSKIAM: "IAMLoginModule",
}

// class disregards the package, which differs between releases and in shaded clients.
func (f *propertyFile) class(key string, names ...string) {
	if class := f.take(key); class != "" && !slices.Contains(names, class[strings.LastIndex(class, ".")+1:]) {
		f.problemf("cannot honour %s unless it is %s", key, strings.Join(names, " or "))
	}
}

const jaasOption = `\s+([\w.$-]+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"';]+)`

var (
	jaasEntry   = regexp.MustCompile(`^([\w.$]+)\s+(?i:required|requisite|sufficient|optional)((?:` + jaasOption + `)*)\s*;?$`)
	jaasOptions = regexp.MustCompile(jaasOption)
	jaasEscape  = regexp.MustCompile(`\\.`)
	// jaasControls are the escapes of Java's StreamTokenizer, which otherwise drops the backslash.
	jaasControls = map[string]string{`\a`: "\a", `\b`: "\b", `\f`: "\f", `\n`: "\n", `\r`: "\r", `\t`: "\t", `\v`: "\v"}
)

// parseJAAS reads one entry of a JAAS configuration, or none.
func parseJAAS(text string) (module string, options map[string]string, ok bool) {
	entry := jaasEntry.FindStringSubmatch(text)
	if entry == nil {
		return "", nil, text == ""
	}
	options = map[string]string{}
	for _, option := range jaasOptions.FindAllStringSubmatch(entry[2], -1) {
		value := option[2]
		if value[0] == '"' || value[0] == '\'' {
			value = jaasEscape.ReplaceAllStringFunc(value[1:len(value)-1], func(escape string) string { return cmp.Or(jaasControls[escape], escape[1:]) })
		}
		options[option[1]] = value
	}
	return entry[1], options, true
}
