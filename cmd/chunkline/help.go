package main

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/config"
)

type helpCmd struct {
	Command []string `arg:"" optional:"" help:"The command, such as send or cluster add."`
}

func (c *helpCmd) Run(line *kong.Context) error {
	asked, err := kong.Trace(line.Kong, c.Command)
	if err == nil {
		err = asked.Error
	}
	if err != nil {
		return config.Usagef("%w (see chunkline help)", err)
	}
	return asked.PrintUsage(false)
}

// section is a heading of the help, with globs for the names that go under it. A name goes under the first that it fits.
type section struct{ title, names string }

var commandSections = []section{
	{"Sending", "send watch sent"},
	{"Receiving", "receive worker coordinator"},
	{"Looking", "status files sites verify versions doctor"},
	{"Repairing", "replay cancel acknowledge executors dead-letters"},
	{"Running a cluster", "pipeline cluster probe"},
	{"Other commands", "*"},
}

// flagSections follow a command's common flags.
var flagSections = []section{
	{"Choosing files", "include exclude no-default-excludes skip-links changed last first min-age max-wait on-error"},
	{"Naming files", "prefix source meta replace"},
	{"Streams", "name exec size-hint"},
	{"Mirrors and versions", "mirror max-delete snapshots outside-links keep-*"},
	{"Receipts", "wait wait-for reply-to resends after move-to closed-after"},
	{"Executors", "on-published-* executor-* webhook-*"},
	{"The link and memory", "rate-limit delta compression connections chunk-size memory linger"},
	{"Signing and encryption", "sign-key audience encrypt-to decrypt-key trust*"},
	{"Kafka", "brokers topic *-topic group from guest guarantee session-timeout command-config client-id rack kafka-[^t]*"},
	{"Kafka's TLS and logins", "kafka-tls* sasl-*"},
	{"The destination", "dest staging new-directory s3-* azure-*"},
	{"The coordinator and the HTTP API", "coordinators listen *token* tls-* insecure"},
	{"The ledger", "lease expire-after stuck-after forget-after max-paths max-unfinished max-clock-ahead election-timeout snapshot-entries"},
	{"Other flags", "*"},
}

// connectionFlags are those that say how to reach something.
var connectionFlags = section{names: "command-config client-id rack kafka-* sasl-* s3-* azure-* *token* tls-* insecure"}

// commonFlags are shown first, for the commands that have many. For any other, all but the connectionFlags are.
var commonFlags = map[string]string{
	"send":         "brokers topic prefix wait changed mirror dry-run timeout",
	"watch":        "brokers topic prefix after mirror min-age rate-limit dry-run",
	"receive":      "brokers topic group include exclude listen state-dir",
	"worker":       "brokers topic group dest coordinators listen",
	"coordinator":  "id data-dir peers listen",
	"doctor":       "role brokers topic dest coordinators json",
	"files":        "state since under from limit json coordinators state-dir",
	"pipeline set": "dest topic group include exclude executors coordinators",
}

// examples are what follows a command's name in the example of its help.
var examples = map[string]string{
	"":                        "send --brokers kafka:9092 report.pdf",
	"send":                    "--brokers kafka:9092 --wait report.pdf photos/",
	"watch":                   "--brokers kafka:9092 --after delete /var/spool/outgoing",
	"sent":                    "--since 24h --missing",
	"receive":                 "--brokers kafka:9092 /srv/incoming",
	"worker":                  "--brokers kafka:9092 --dest s3://files",
	"coordinator":             "--id c1 --data-dir data --peers c1=127.0.0.1:7400",
	"status":                  "--json",
	"sites list":              "--brokers kafka:9092",
	"sites forget":            "--brokers kafka:9092 berlin",
	"files":                   "--state failed --since 24h",
	"verify":                  "--prefix reports/",
	"versions list":           "--dest /srv/incoming db.sql",
	"versions get":            "--dest /srv/incoming --at yesterday -o db.sql db.sql",
	"replay":                  "--failed",
	"cancel":                  "reports/today.csv",
	"acknowledge gaps":        "--coordinators http://c1:7400",
	"acknowledge sender":      "edge-1",
	"acknowledge worker":      "host-1-k3j9x2ab",
	"executors list":          "--json",
	"executors retry":         "--all",
	"executors drop":          "--all",
	"dead-letters list":       "--brokers kafka:9092",
	"dead-letters retry":      "--brokers kafka:9092",
	"pipeline show":           "--json",
	"pipeline set":            "--executors exec,webhook",
	"cluster list":            "--coordinators http://c1:7400",
	"cluster add":             "c4=10.0.0.4:7400",
	"cluster remove":          "c2",
	"cluster transfer-leader": "c3",
	"cluster backup":          "ledger.backup",
	"cluster restore":         "ledger.backup",
	"cluster recover":         "--id c1 --data-dir data --peers c1=10.0.0.1:7400",
	"service install":         `chunkline-camera -- watch --brokers kafka:9092 D:\camera`,
	"service uninstall":       "chunkline-camera",
	"keygen sign":             "edge-1",
	"keygen encrypt":          "prod",
	"doctor":                  "--brokers kafka:9092 --role sender",
	"probe":                   "http://127.0.0.1:7400/readyz",
	"completion":              "bash",
	"manual":                  "/usr/local/share/man/man1",
	"help":                    "cluster add",
}

func (s section) has(name string) bool {
	return slices.ContainsFunc(strings.Fields(s.names), func(glob string) bool {
		matched, _ := path.Match(glob, name) // the globs are constants
		return matched
	})
}

// placeIn returns the number of the section that a name goes under, and its heading.
func placeIn(sections []section, name string) (int, *kong.Group) {
	i := slices.IndexFunc(sections, func(s section) bool { return s.has(name) })
	return i, &kong.Group{Key: sections[i].title, Title: sections[i].title + ":"}
}

// printHelp arranges a command's flags, or the program's commands, under headings for kong to print. It changes the
// model, which has no other use once help was asked for.
func printHelp(options kong.HelpOptions, line *kong.Context) error {
	root := line.Model.Node
	node := cmp.Or(line.Selected(), root)
	name := strings.Join(strings.Fields(node.FullPath())[1:], " ")
	if example, has := examples[name]; has {
		node.Detail = "Example:\n\n\t" + strings.Join(strings.Fields("chunkline "+name+" "+example), " ")
	}
	options.FlagsLast = len(node.Children) > 0
	if node == root {
		options.NoExpandSubcommands = true
		arrange(root.Children, commandSections, func(c *kong.Node) (string, **kong.Group) { return c.Name, &c.Group })
		return kong.DefaultHelpPrinter(options, line)
	}
	common := section{"Common flags", cmp.Or(commonFlags[name], ownFlags(node))}
	// Kong prints the flags of the program first, and here they come last.
	everywhere := &kong.Group{Key: "everywhere", Title: "For every command:"}
	for _, f := range root.Flags {
		f.Group = everywhere
	}
	node.Flags = slices.Clone(node.Flags)
	arrange(node.Flags, append([]section{common}, flagSections...), func(f *kong.Flag) (string, **kong.Group) { return f.Name, &f.Group })
	node.Flags, root.Flags = append(node.Flags, root.Flags...), nil
	return kong.DefaultHelpPrinter(options, line)
}

// ownFlags returns the names of a command's flags that are not about connections.
func ownFlags(command *kong.Node) string {
	var names []string
	for _, f := range command.Flags {
		if !connectionFlags.has(f.Name) {
			names = append(names, f.Name)
		}
	}
	return strings.Join(names, " ")
}

// arrange sorts commands or flags by their sections, and gives each its heading.
func arrange[T *kong.Node | *kong.Flag](items []T, sections []section, open func(T) (name string, heading **kong.Group)) {
	places := map[T]int{}
	for _, item := range items {
		name, heading := open(item)
		places[item], *heading = placeIn(sections, name)
	}
	slices.SortStableFunc(items, func(a, b T) int { return places[a] - places[b] })
}
