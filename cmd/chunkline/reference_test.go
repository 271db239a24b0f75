package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

var update = flag.Bool("update", false, "write the commands into docs/reference/commands.md")

func TestReferenceHasEveryFlag(t *testing.T) {
	const page, heading = "../../docs/reference/commands.md", "\n## Commands\n"
	parser, err := kong.New(&cli{}, kong.Name("chunkline"))
	if err != nil {
		t.Fatal(err)
	}
	have, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	before, _, _ := strings.Cut(string(have), heading)
	want := before + heading + describeCommands(parser.Model)
	if *update {
		if err := os.WriteFile(page, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(have) != want {
		t.Errorf("%s is out of date: run make generate", page)
	}
}

// describeCommands lists a flag that several commands share, word for word, once.
func describeCommands(app *kong.Application) string {
	cell := strings.NewReplacer("|", `\|`).Replace
	row := func(f *kong.Flag) string {
		name := "--" + f.Name
		if !f.IsBool() {
			name += " " + f.FormatPlaceHolder()
		}
		help := f.Help
		if f.Required {
			help += " Required."
		}
		return fmt.Sprintf("| `%s` | %s |", cell(name), cell(help))
	}
	commands := app.Leaves(true)
	users, shared := map[string][]string{}, []string{}
	for _, c := range commands {
		for _, f := range c.Flags {
			if users[row(f)] = append(users[row(f)], c.Path()); len(users[row(f)]) == 2 {
				shared = append(shared, row(f))
			}
		}
	}

	// Rows for one name say which commands they are for.
	name := func(row string) string { return strings.Trim(strings.Fields(row)[1], "`") }
	rows := map[string]int{}
	for _, row := range shared {
		rows[name(row)]++
	}
	for i, row := range shared {
		if rows[name(row)] > 1 {
			shared[i] = strings.TrimSuffix(row, "|") + "For `" + strings.Join(users[row], "`, `") + "`. |"
		}
	}

	var out strings.Builder
	for _, c := range commands {
		var own, others []string
		for _, f := range c.Flags {
			if len(users[row(f)]) == 1 {
				own = append(own, row(f))
			} else {
				others = append(others, "`--"+f.Name+"`")
			}
		}
		usage := c.Path()
		for _, argument := range c.Positional {
			usage += " " + argument.Summary()
		}
		fmt.Fprintf(&out, "\n### `%s`\n\n%s\n", usage, c.Help)
		if own != nil {
			fmt.Fprintf(&out, "\n| Flag | Meaning |\n|---|---|\n%s\n", strings.Join(own, "\n"))
		}
		if others != nil {
			fmt.Fprintf(&out, "\n[Shared flags](#shared-flags): %s.\n", strings.Join(others, ", "))
		}
	}
	fmt.Fprintf(&out, "\n## Shared flags\n\n| Flag | Meaning |\n|---|---|\n%s\n\nEvery command takes these:\n\n| Flag | Meaning |\n|---|---|\n", strings.Join(shared, "\n"))
	for _, f := range app.Flags {
		fmt.Fprintln(&out, row(f))
	}
	return out.String()
}
