// Command e2e runs those scenarios on the lab that have not yet passed for the present code.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/installer/installer/test/internal/lab"
	"github.com/installer/installer/test/internal/process"
	"github.com/installer/installer/test/internal/suite"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := command().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

type options struct{ list, again, forget bool }

func command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use: "e2e [SCENARIO...]", SilenceErrors: true, SilenceUsage: true,
		Long: "Run the scenarios that have not passed for the code in this work tree,\n" +
			"replacing any lab that is up. With no scenario named, take them all.",
		Example: "  e2e\n  e2e --again TestVIP TestRestore",
		RunE:    func(cmd *cobra.Command, names []string) error { return run(cmd.Context(), o, names) },
	}
	cmd.Flags().BoolVar(&o.list, "list", false, "run nothing, and show what has passed and what is left")
	cmd.Flags().BoolVar(&o.forget, "forget", false, "run nothing, and forget that they passed")
	cmd.Flags().BoolVar(&o.again, "again", false, "forget that they passed, and run them")
	cmd.MarkFlagsMutuallyExclusive("list", "forget", "again")
	return cmd
}

func run(ctx context.Context, o options, names []string) error {
	state, stateErr := lab.StateDir()
	cache, cacheErr := lab.CacheDir()
	root, rootErr := process.Output(process.Command(ctx, "git", "rev-parse", "--show-toplevel"))
	if err := errors.Join(stateErr, cacheErr, rootErr); err != nil {
		return err
	}
	built := suite.Copy{Dir: filepath.Join(state, "e2e-code"), Repository: strings.TrimSpace(root)}
	code, scenarios, err := read(ctx, built.Repository, names)
	if err != nil {
		return err
	}
	runner := suite.Runner{
		Memory: suite.Memory(filepath.Join(cache, "e2e")), Out: os.Stdout,
		Build: func(ctx context.Context) error { return built.Build(ctx, code) }, Test: built.Test,
	}
	if o.forget {
		if err := runner.Memory.Forget(scenarios...); err != nil {
			return err
		}
	}
	if o.list || o.forget {
		runner.List(scenarios)
		return nil
	}
	unlock, err := built.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if o.again {
		if err := runner.Memory.Forget(scenarios...); err != nil {
			return err
		}
	}
	return runner.Run(ctx, scenarios)
}

func read(ctx context.Context, root string, names []string) (suite.Code, []suite.Scenario, error) {
	code, codeErr := suite.ReadCode(ctx, root)
	settings, settingsErr := suite.Settings(ctx, root)
	if err := errors.Join(codeErr, settingsErr); err != nil {
		return nil, nil, err
	}
	all, err := code.Scenarios(settings)
	if err != nil {
		return nil, nil, err
	}
	if len(all) == 0 {
		return nil, nil, fmt.Errorf("%s has no scenarios\n  run this in a clone of the installer", root)
	}
	chosen, err := suite.Select(all, names)
	return code, chosen, err
}
