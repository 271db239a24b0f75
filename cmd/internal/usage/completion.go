package usage

import (
	"io"

	"github.com/alecthomas/kong"
)

// WriteCompletion writes the completion script for bash, zsh or fish.
func WriteCompletion(w io.Writer, app *kong.Application, shell string) error {
	return templates().ExecuteTemplate(w, shell+".tmpl", describe(app.Node, "", nil))
}
