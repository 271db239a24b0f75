package main

import (
	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/usage"
)

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of bash, zsh and fish. To try it in bash, run: source <(chunkline completion bash)"`
}

func (c *completionCmd) Run(line *kong.Context) error {
	return usage.WriteCompletion(line.Stdout, line.Model, c.Shell)
}
