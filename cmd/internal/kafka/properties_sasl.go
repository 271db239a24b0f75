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
	if _, given := f.unread["sasl.mechanism"]; !given {
		f.problemf("sasl.mechanism is missing, and chunkline does not have Java's default, GSSAPI")
	}
	l := Login{Mechanism: f.oneOf("sasl.mechanism", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", MSKIAM)}
	// These classes do what chunkline does for the mechanism. Any other has a login of its own.
	f.class("sasl.client.callback.handler.class", "IAMClientCallbackHandler")
	f.class("sasl.login.callback.handler.class", "OAuthBearerLoginCallbackHandler", "JaasClientOauthLoginCallbackHandler")
	f.class("sasl.oauthbearer.jwt.retriever.class", "ClientCredentialsJwtRetriever", "DefaultJwtRetriever")

	module, options, ok := parseJAAS(f.take("sasl.jaas.config"))
	if !ok {
		f.problemf(`sasl.jaas.config is not one entry of the form MODULE required NAME="VALUE" ...;`)
	} else if want := loginModules[l.Mechanism]; module != "" && want != "" && !strings.HasSuffix(module, "."+want) {
		f.problemf("cannot honour sasl.jaas.config for %s unless its module is %s", l.Mechanism, want)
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
	"OAUTHBEARER": "OAuthBearerLoginModule", MSKIAM: "IAMLoginModule",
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
