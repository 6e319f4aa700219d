// Command lab runs bare hosts and a download mirror in a sealed network, for the installer to be tried on.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/installer/installer/test/internal/assets"
	"github.com/installer/installer/test/internal/lab"
)

// exitCode is the exit code of a command that ran on a host.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if code, ok := errors.AsType[exitCode](err); ok {
		os.Exit(int(code))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	state, stateErr := lab.StateDir()
	cache, cacheErr := lab.CacheDir()
	official, sourceErr := assets.ChooseSource(ctx, os.Getenv("LAB_SOURCE"), http.DefaultTransport)
	if err := errors.Join(stateErr, cacheErr, sourceErr); err != nil {
		return err
	}
	site := lab.Site{Dir: state, Cache: &assets.Cache{Dir: cache, Log: os.Stderr, Official: official}}
	root := &cobra.Command{
		Use: "lab", Short: "Bare hosts and a download mirror in a sealed network", SilenceErrors: true, SilenceUsage: true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if name := cmd.Name(); os.Geteuid() != 0 && name != "help" && name != "path" {
				return errors.New("the lab makes namespaces and cgroups: run it as root")
			}
			// Hosts' files must not depend on the caller's umask. A command of the caller's keeps it.
			if cmd.Name() != "run" {
				syscall.Umask(0o022)
			}
			return nil
		},
	}
	root.AddCommand(upCommand(site), prepareCommand(site), pathCommand(site), downCommand(site), serveCommand(), superviseCommand(site))
	root.AddCommand(operatorCommands(site)...)
	root.AddCommand(hostCommands(site)...)
	root.AddCommand(delayCommand(site), rateCommand(site), delayLineCommand(), trafficCommand(site), kitCommand(site))
	return root.ExecuteContext(ctx)
}
