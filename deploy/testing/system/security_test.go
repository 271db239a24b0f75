package system

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
	"chunkline/source/sites"
	"chunkline/storage"
)

// secured is a pipeline on a broker with several listeners and an authorizer.
type secured struct {
	*pipeline
	kafka *services.SecureKafka
	page  string // docs/guide/security.md
}

func TestSecuredKafkaAndStore(t *testing.T) {
	if kind, _ := services.Selected(); kind != services.Real {
		t.Skip("needs Apache Kafka and MinIO")
	}
	t.Parallel()
	kafka, err := services.StartSecureKafka(t.Context(), t.TempDir(), "worker", "sender", "waiter", "replier", "auditor", "stranger", "earlier")
	must(t, err)
	t.Cleanup(kafka.Close)
	page, err := os.ReadFile("../../../docs/guide/security.md")
	must(t, err)
	p := launch(t, 2*patience, brisk(rig.Config{Services: &services.Set{Kafka: kafka.Kafka, S3: servers.S3}}))
	must(t, p.CreateTopic(p.ctx, p.Topic+".events", 1))
	must(t, p.CreateTopic(p.ctx, p.Topic+".events.edge", 1))
	roster, err := sites.NewWriter([]kgo.Opt{kgo.SeedBrokers(kafka.Brokers...)}, p.Topic, nil)
	must(t, err)
	defer roster.Close()
	must(t, roster.Create(p.ctx, slog.New(slog.DiscardHandler)))
	s := secured{p, kafka, string(page)}
	s.grant("worker", "worker")
	s.grant("sender", "sender")
	s.grant("waiter", "sender", "receipts")
	s.grant("replier", "sender", "reply")
	s.limitStore()

	for _, step := range []struct {
		name string
		test func(secured)
	}{
		{"OAuth", oauthOutlastsItsTokens},
		{"DocumentedPermissionsSuffice", documentedPermissionsSuffice},
		{"EveryListener", everyListener},
		{"WithoutTheRoster", filesArriveWithoutTheRostersACLs},
		{"Refusals", refusalsAtTheStart},
	} {
		t.Run(step.name, func(t *testing.T) { step.test(secured{&pipeline{p.Pipeline, t, p.ctx}, kafka, s.page}) })
	}
}

// grant gives a user the ACLs that the page lists for the roles.
func (s secured) grant(user string, roles ...string) {
	names := strings.NewReplacer("TOPIC", s.Topic, "DEAD", s.DeadTopic, "EVENTS", s.Topic+".events", "GROUP", s.Group)
	for _, role := range roles {
		rows := regexp.MustCompile(`(?m)^\| `+role+" \\| (topic|group) \\| `(.+?)` \\| (literal|prefixed) \\| (.+?) \\|").FindAllStringSubmatch(s.page, -1)
		if len(rows) == 0 {
			s.t.Fatalf("the page lists no ACL for %s", role)
		}
		for _, row := range rows {
			acls := kadm.NewACLs().Allow("User:" + user).AllowHosts("*").ResourcePatternType(kadm.ACLPatternLiteral)
			if row[3] == "prefixed" {
				acls.ResourcePatternType(kadm.ACLPatternPrefixed)
			}
			if row[1] == "group" {
				acls.Groups(names.Replace(row[2]))
			} else {
				acls.Topics(names.Replace(row[2]))
			}
			var operations []kadm.ACLOperation
			for name := range strings.SplitSeq(row[4], ", ") {
				operation, err := kmsg.ParseACLOperation(name)
				must(s.t, err)
				operations = append(operations, operation)
			}
			s.createACLs(acls.Operations(operations...))
		}
	}
}

func (s secured) createACLs(acls *kadm.ACLBuilder) {
	created, err := s.Admin.CreateACLs(s.ctx, acls)
	must(s.t, err)
	s.await("the broker to learn of the ACLs", func() error {
		described, err := s.Admin.DescribeACLs(s.ctx, acls)
		if err == nil && slices.ContainsFunc(described, func(d kadm.DescribeACLsResult) bool { return len(d.Described) == 0 }) {
			return fmt.Errorf("created %+v, but found %+v", created, described)
		}
		return err
	})
}

// limitStore has MinIO issue temporary credentials under the page's policy, for asWorker.
func (s secured) limitStore() {
	_, policy, _ := strings.Cut(s.page, "```json")
	policy, _, _ = strings.Cut(policy, "```")
	role, err := credentials.NewSTSAssumeRole(servers.S3.Endpoint, credentials.STSAssumeRoleOptions{
		AccessKey: servers.S3.AccessKey, SecretKey: servers.S3.SecretKey,
		Policy: strings.NewReplacer("BUCKET/PREFIX", s.Bucket, "BUCKET", s.Bucket).Replace(policy),
	})
	must(s.t, err)
	keys, err := role.GetWithContext(nil)
	must(s.t, err)
	writeFile(s.t, s.Dir, ".aws/credentials", fmt.Appendf(nil, "[default]\naws_access_key_id=%s\naws_secret_access_key=%s\naws_session_token=%s\n",
		keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken))
}

// asWorker starts a command that has only the worker's ACLs and the limited credentials.
func (s secured) asWorker(command string) *rig.Process {
	process, err := s.Spawn(command, program, nil, slices.Concat([]string{
		command, "--topic", s.Topic, "--group", s.Group, "--dest", "s3://" + s.Bucket, "--s3-endpoint", servers.S3.Endpoint,
		"--coordinators", s.Coordinators[0].URL, "--linger", "500ms", "--log-level", "debug",
	}, s.login("SCRAM-SHA-512", "worker"))...)
	must(s.t, err)
	return process
}

func (s secured) over(listener string) []string {
	return []string{"--brokers", listener, "--kafka-tls-ca", s.kafka.CA.CertFile}
}

func (s secured) login(mechanism, user string) []string {
	return append(s.over(s.kafka.SASL), "--sasl-mechanism", mechanism, "--sasl-user", user, "--sasl-password", s.kafka.Password)
}

func (s secured) certified(ca *services.Certificate, user string) []string {
	c, err := ca.Issue(user)
	must(s.t, err)
	return append(s.over(s.kafka.MutualTLS), "--kafka-tls-cert", c.CertFile, "--kafka-tls-key", c.KeyFile)
}

func (s secured) sends(path string, size int, flags ...string) []byte {
	s.t.Helper()
	data, dir := random(size), s.t.TempDir()
	writeFile(s.t, dir, path, data)
	s.run(0, "send", append([]string{filepath.Join(dir, path)}, flags...)...)
	s.arrivesAt(path, data)
	return data
}

func (s secured) awaitRecord(topic, key string) {
	client, err := s.KafkaClient(kgo.ConsumeTopics(topic))
	must(s.t, err)
	defer client.Close()
	for {
		fetches := client.PollFetches(s.ctx)
		must(s.t, fetches.Err())
		if slices.ContainsFunc(fetches.Records(), func(r *kgo.Record) bool { return string(r.Key) == key }) {
			return
		}
	}
}

func documentedPermissionsSuffice(s secured) {
	worker := s.asWorker("worker")
	must(s.t, s.AwaitWorkers(s.ctx, 1))
	data := s.sends("striped", 20<<20, s.login("SCRAM-SHA-256", "sender")...)
	s.awaitRecord(s.Topic+".events", "striped")

	s.sends("awaited", 100, append(s.login("PLAIN", "waiter"), "--wait")...)
	s.sends("answered", 100, append(s.login("PLAIN", "replier"), "--wait", "--reply-to", s.Topic+".events.edge")...)

	segmented, foreign := small("segmented"), &kgo.Record{Value: []byte("no chunk at all")}
	s.stage(segmented.Records(0, 0), []*kgo.Record{foreign})
	s.deliver(segmented)
	mentions(s.t, s.letterFor(foreign).Reason, "chunkline")
	s.grant("auditor", "operator")
	mentions(s.t, s.run(0, "dead-letters", append([]string{"list"}, s.login("PLAIN", "auditor")...)...).Stdout, "chunkline")
	mentions(s.t, s.run(1, "dead-letters", append([]string{"list"}, s.login("PLAIN", "waiter")...)...).Stderr, "Read on topic")
	s.awaitAnswer(s.Group, "sites", s.login("PLAIN", "auditor")...)
	mentions(s.t, s.run(1, "sites", s.login("PLAIN", "stranger")...).Stderr, "--operation Read --topic "+s.Topic+".sites")
	mentions(s.t, s.run(1, "sites", append([]string{"forget", s.Group, "--force"}, s.login("PLAIN", "sender")...)...).Stderr, "--operation Write")
	hasRows(s.t, s.run(0, "doctor", append(s.login("PLAIN", "sender"), "--role=sender", "--dest=")...).Stdout, "ok roster .* sites on it: 1")

	must(s.t, s.Store.RemoveObject(s.ctx, s.Bucket, "striped", minio.RemoveObjectOptions{}))
	s.run(0, "replay", "striped")
	s.await("the replay", func() error {
		_, err := s.Read(s.ctx, "striped")
		return err
	})
	s.arrivesAt("striped", data)

	_, err := s.Store.PutObject(s.ctx, s.Bucket, "theirs", strings.NewReader("mine"), 4, minio.PutObjectOptions{})
	must(s.t, err)
	s.sends("theirs", 100, s.login("SCRAM-SHA-256", "sender")...)
	kept, err := s.Keys(s.ctx, storage.VersionsOf("theirs"))
	if must(s.t, err); len(kept) != 1 {
		s.t.Fatalf("the user's own object is kept as %q", kept)
	}
	s.holds(kept[0], []byte("mine"))
	s.quiet()

	report, err := s.asWorker("doctor").Result(s.ctx)
	must(s.t, err)
	if report.Status != 0 || regexp.MustCompile(`(?m)^(warn|fail|skipped)`).MatchString(report.Stdout) {
		s.t.Errorf("the doctor found fault with the documented permissions:\n%s%s", report.Stdout, report.Stderr)
	}
	if log := strings.ToLower(worker.Stderr()); strings.Contains(log, "authoriz") || strings.Contains(log, "denied") || strings.Contains(log, strings.ToLower(s.kafka.Password)) {
		s.t.Errorf("the worker was refused something, or logged its password:\n%s", worker.Stderr())
	}
}

func filesArriveWithoutTheRostersACLs(s secured) {
	s.page = regexp.MustCompile(`(?m)^.*TOPIC\.sites.*$`).ReplaceAllString(s.page, "")
	s.page = strings.ReplaceAll(s.page, "`GROUP`", "`GROUP-earlier`")
	group := s.Group + "-earlier"
	s.grant("earlier", "worker", "sender", "receipts")
	login, dir := s.login("PLAIN", "earlier"), s.t.TempDir()
	receiver := s.plain(slices.Concat([]string{"receive", filepath.Join(dir, "in"), "--state-dir", filepath.Join(dir, "state"), "--group", group}, login)...)
	defer func() { must(s.t, receiver.Stop(stopLimit)) }()
	writeFile(s.t, dir, "unlisted", []byte("content"))
	s.run(0, "send", append([]string{filepath.Join(dir, "unlisted"), "--wait", "--wait-for", group}, login...)...)
	fileHolds(s.t, dir, "in/unlisted", []byte("content"))
	mentions(s.t, receiver.Stderr(), "this site is not on the roster", s.Topic+".sites")
	hasRows(s.t, s.run(0, "doctor", append(login, "--dest=", "--group", group)...).Stdout, "warn roster", " to mend: .*--operation Write --topic "+s.Topic+".sites")
}

func everyListener(s secured) {
	if len(s.status().Workers) == 0 {
		s.asWorker("worker")
	}
	for name, flags := range map[string][]string{
		"tls":       s.over(s.kafka.TLS),
		"mutual":    s.certified(s.kafka.CA, "sender"),
		"plain":     s.login("PLAIN", "sender"),
		"scram-256": s.login("SCRAM-SHA-256", "sender"),
		"scram-512": s.login("scram-sha-512", "sender"),
	} {
		s.sends(name, 100, flags...)
	}
}

func refusalsAtTheStart(s secured) {
	otherCA, err := services.NewCA(s.t.TempDir())
	must(s.t, err)
	dir := s.t.TempDir()
	writeFile(s.t, dir, "file", nil)
	// Enough to be told that the topic is missing, and that the group exists.
	s.createACLs(kadm.NewACLs().Allow("User:worker").AllowHosts("*").ResourcePatternType(kadm.ACLPatternLiteral).
		Topics("missing").Groups("other").Operations(kadm.OpDescribe))
	wrongPassword := []string{"--sasl-password", "hunter2"}
	for _, c := range []struct {
		name, only string
		flags      []string
		want       string
	}{
		{"wrong PLAIN password", "", rig.Override(s.login("PLAIN", "worker"), wrongPassword), "check --sasl-user, --sasl-password"},
		{"wrong SCRAM password", "", rig.Override(s.login("SCRAM-SHA-512", "worker"), wrongPassword), "check --sasl-user, --sasl-password"},
		{"wrong OAuth secret", "", rig.Override(s.oauth("worker"), wrongPassword), "401 Unauthorized, invalid_client"},
		{"token for another audience", "", append(s.oauth("worker"), "--sasl-oauth-scope", "other"), "the token's issuer and audience"},
		{"no login", "", s.over(s.kafka.SASL), "give --sasl-mechanism (PLAIN, SCRAM-SHA-256, SCRAM-SHA-512)"},
		{"needless login", "", append(s.over(s.kafka.TLS), "--sasl-mechanism=PLAIN", "--sasl-user=worker", "--sasl-password=hunter2"), "leave out the --sasl-* flags"},
		{"unknown CA", "", []string{"--brokers", s.kafka.TLS, "--kafka-tls-ca", otherCA.CertFile}, "its CA in --kafka-tls-ca"},
		{"TLS to plaintext", "", s.over(s.kafka.Brokers[0]), "leave out the --kafka-tls flags"},
		{"plaintext to TLS", "", []string{"--brokers", s.kafka.TLS}, "give --kafka-tls"},
		{"no certificate", "", s.over(s.kafka.MutualTLS), "give --kafka-tls-cert"},
		{"foreign certificate", "", s.certified(otherCA, "worker"), "give --kafka-tls-cert"},
		{"no ACL", "", s.login("PLAIN", "stranger"), "kafka-acls.sh"},
		{"no Write", "watch", s.login("PLAIN", "worker"), "--operation Write --topic " + s.Topic},
		{"no receipts", "send", append(s.login("PLAIN", "sender"), "--wait"), "--operation Read --topic " + s.Topic + ".events"},
		{"no Read", "worker", s.login("PLAIN", "sender"), "--operation Read --topic " + s.Topic},
		{"no dead letters", "worker", append(s.login("PLAIN", "worker"), "--dead-topic", "other"), "--operation Write --topic other"},
		{"no group", "worker", append(s.login("PLAIN", "worker"), "--group", "other"), "--operation Read --group other"},
		{"no Create", "worker", append(s.login("PLAIN", "worker"), "--topic", "missing"), "--create --topic missing"},
	} {
		for _, command := range strings.Fields(cmp.Or(c.only, "worker send")) {
			args := c.flags
			if command != "worker" {
				args = append([]string{dir}, args...)
			}
			// A slow machine may log that it waits before it has the answer.
			got := s.run(1, command, append(args, "--log-level", "error")...).Stderr
			if strings.Count(got, "\n") != 1 || !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
				s.t.Errorf("%s, %s: want one line with %q, got %q", c.name, command, c.want, got)
			}
		}
		if c.only == "" || c.only == "worker" {
			mentions(s.t, s.run(1, "doctor", append(c.flags, "--dest=")...).Stdout, c.want)
		}
	}
}
