// Package usage turns the definitions of the commands and their flags into shell completions and manual pages, so
// that neither can fall behind the program.
package usage

import (
	"embed"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/alecthomas/kong"
)

// suggestTag lists values to complete a flag with, separated by commas, where the flag has no enum.
const suggestTag = "suggest"

// command is the program, one of its commands, or one of theirs.
type command struct {
	Name, Path, Help string // Path is the words that select it, the program's name included
	Commands         []*command
	Flags            []flag // its own
	// Accepted adds those of the commands above it, and of the one below it that runs by default.
	Accepted  []flag
	Arguments []argument
}

// value says what a flag's value or an argument is completed with.
type value struct {
	Choices     []string
	Files, Dirs bool
}

type flag struct {
	Name, Short, Help  string
	Placeholder        string // empty if the flag takes no value
	Required, Repeated bool
	value
}

type argument struct {
	Summary, Help string
	value
}

func describe(node *kong.Node, path string, inherited []flag) *command {
	c := &command{Name: node.Name, Path: strings.TrimSpace(path + " " + node.Name), Help: node.Help, Flags: flagsOf(node)}
	inherited = slices.Concat(c.Flags, inherited)
	c.Accepted = inherited
	if node.DefaultCmd != nil {
		c.Accepted = slices.Concat(flagsOf(node.DefaultCmd), inherited)
	}
	for _, p := range node.Positional {
		files := slices.Contains([]string{"path", "file", "dest"}, p.Name)
		c.Arguments = append(c.Arguments, argument{p.Summary(), p.Help, value{choices(p), files, p.Name == "dir"}})
	}
	for _, child := range node.Children {
		if !child.Hidden {
			c.Commands = append(c.Commands, describe(child, c.Path, inherited))
		}
	}
	return c
}

func flagsOf(node *kong.Node) (flags []flag) {
	for _, f := range node.Flags {
		if f.Hidden {
			continue
		}
		described := flag{Name: f.Name, Help: f.Help, Required: f.Required, Repeated: f.Target.Kind() == reflect.Slice}
		if f.Short != 0 {
			described.Short = string(f.Short)
		}
		if !f.IsBool() {
			described.Placeholder = f.FormatPlaceHolder()
			described.value = value{choices(f.Value), f.PlaceHolder == "FILE", f.PlaceHolder == "DIR"}
		}
		flags = append(flags, described)
	}
	return flags
}

func choices(v *kong.Value) []string {
	return strings.FieldsFunc(v.Enum+","+v.Tag.Get(suggestTag), func(r rune) bool { return r == ',' || r == ' ' })
}

// All returns the command and all below it.
func (c *command) All() []*command {
	all := []*command{c}
	for _, child := range c.Commands {
		all = append(all, child.All()...)
	}
	return all
}

// Operand says what the command's arguments are completed with.
func (c *command) Operand() value {
	if len(c.Arguments) == 0 {
		return value{}
	}
	return c.Arguments[0].value
}

// afterFirstClause matches what a menu has no room for.
var afterFirstClause = regexp.MustCompile(`(?s)(; |\.\s| \(default|\.$).*`)

//go:embed templates
var templateFiles embed.FS

// templates are parsed when they are needed, so that no other command pays for them.
func templates() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"join": strings.Join, "upper": strings.ToUpper, "roff": roff,
		"brief":      func(help string) string { return afterFirstClause.ReplaceAllString(help, "") },
		"identifier": strings.NewReplacer(" ", "_", "-", "_").Replace,
		"dashed":     strings.NewReplacer(" ", "-").Replace,
		// These two escape text within single quotes, zsh's also for _arguments.
		"zsh":  strings.NewReplacer(`'`, `'\''`, `\`, `\\`, `[`, `\[`, `]`, `\]`, `:`, `\:`, `$`, `\$`, "`", "\\`").Replace,
		"fish": strings.NewReplacer(`'`, `\'`, `\`, `\\`).Replace,
	}).ParseFS(templateFiles, "templates/*"))
}
