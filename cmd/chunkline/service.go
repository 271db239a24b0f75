package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
	"chunkline/cmd/internal/service"
)

type serviceCmd struct {
	Install   installServiceCmd   `cmd:"" help:"Register and start a Windows service that runs the watch or receive command after --."`
	Uninstall uninstallServiceCmd `cmd:"" help:"Stop and remove such a service. Its state and its files stay."`
	Run       runServiceCmd       `cmd:"" hidden:"" help:"Run as the service that Windows has started."`
}

type installServiceCmd struct {
	Name    string   `arg:"" help:"The service's name, such as chunkline-camera."`
	Command []string `arg:"" help:"After --, watch or receive with its arguments."`

	Account string `placeholder:"NAME" help:"An account without a password to run as, such as LocalSystem (default: the service's own virtual account)."`
}

// serviceName is what also suits an account, a folder and a key of the registry.
var serviceName = regexp.MustCompile(`^\w[\w-]{0,79}$`)

func (c *installServiceCmd) Run(ctx context.Context, out *output.Console) error {
	if err := c.check(); err != nil {
		return err
	}
	// Windows starts a service in its system folder, where relative names would mean other files.
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	if err := service.Install(ctx, service.Spec{
		Name: c.Name, Account: c.Account, Description: "Moves files through Kafka: chunkline " + c.Command[0],
		Args: slices.Concat([]string{"service", "run", c.Name, dir, "--"}, c.Command),
	}); err != nil {
		return err
	}
	out.Printf("installed and started %s; its log is in Event Viewer, under Application", c.Name)
	return nil
}

// check finds the mistakes that would otherwise show only in the event log, or not at all.
func (c *installServiceCmd) check() error {
	if !serviceName.MatchString(c.Name) {
		return config.Usagef("the name %q must be at most 80 letters, digits, - and _", c.Name)
	}
	if c.Command[0] != "watch" && c.Command[0] != "receive" {
		return config.Usagef("a service runs watch or receive, which must come first after --")
	}
	if err := config.CheckStoredCommand(c.Command); err != nil {
		return err
	}
	var root cli
	command, err := root.parse(c.Command, io.Discard, io.Discard)
	if err == nil && (command == nil || root.Watch.DryRun) {
		return config.Usagef("--help and --dry-run end at once, so they make no service")
	}
	return err
}

type uninstallServiceCmd struct {
	Name string `arg:"" help:"The service's name."`
}

func (c *uninstallServiceCmd) Run(ctx context.Context, out *output.Console) error {
	if err := service.Uninstall(ctx, c.Name); err != nil {
		return err
	}
	out.Printf("uninstalled %s", c.Name)
	return nil
}

type runServiceCmd struct {
	Name    string   `arg:""`
	Dir     string   `arg:""`
	Command []string `arg:""`
}

func (c *runServiceCmd) Run(ctx context.Context) error {
	return service.Run(ctx, c.Name, func(ctx context.Context, log io.Writer) int {
		if err := os.Chdir(c.Dir); err != nil {
			fmt.Fprintln(log, "chunkline: enter the folder in which the service was installed:", err)
			return exitFailed
		}
		// A line for each file would push other programs' events out of the log.
		return run(ctx, c.Command, io.Discard, log)
	})
}
