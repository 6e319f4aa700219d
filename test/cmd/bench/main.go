// Command bench measures the installer against its targets, on the lab.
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

	"github.com/installer/installer/test/internal/assets"
	"github.com/installer/installer/test/internal/bench"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := command().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func command() *cobra.Command {
	cmd := &cobra.Command{
		Use: "bench [MEASURE...]", SilenceErrors: true, SilenceUsage: true,
		Long: "Measure the installer on the lab, replacing any lab that is up, and print a\n" +
			"table of all results so far. With no measure named, take them all:\n  " + strings.Join(bench.Measures(), " "),
		Example: "  bench install-vpn bytes noop join\n  bench --runs 1 --skip baseline --trace install",
	}
	o, flags := bench.Options{Progress: os.Stderr}, cmd.Flags()
	flags.IntVar(&o.Runs, "runs", 3, "runs of each side; fanout-scp and large always have one")
	flags.StringVar(&o.Out, "out", "", "the results' folder (default bin/results)")
	flags.StringVar(&o.Kubernetes, "kubernetes", string(assets.DefaultKubernetes), "the release")
	flags.IntVar(&o.Masters, "masters", 3, "masters of a cluster")
	flags.IntVar(&o.Workers, "workers", 3, "workers of a cluster")
	flags.IntVar(&o.LargeWorkers, "large-workers", 15, "workers of the large cluster")
	flags.IntVar(&o.FewHosts, "few-hosts", 20, "hosts of the small sshd lab")
	flags.IntVar(&o.ManyHosts, "many-hosts", 200, "hosts of the large sshd lab")
	flags.IntVar(&o.FanOutHosts, "fanout-hosts", 100, "hosts of fanout and fanout-scp")
	flags.IntVar(&o.Concurrency, "concurrency", 32, "hosts at once, for every side")
	flags.BoolVar(&o.Uncompressed, "uncompressed", false, "have the baseline send everything uncompressed")
	flags.BoolVar(&o.Trace, "trace", false, "keep the installer's traces with the logs")
	skip := flags.StringSlice("skip", nil, "sides to leave out: ours, baseline, ansible, previous")
	onlyReport := flags.Bool("report", false, "measure nothing, and only print the table")
	cmd.RunE = func(cmd *cobra.Command, measures []string) error {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		if o.Bin = filepath.Dir(self); o.Out == "" {
			o.Out = filepath.Join(o.Bin, "results")
		}
		// The installer writes traces there from another folder.
		if o.Out, err = filepath.Abs(o.Out); err != nil {
			return err
		}
		if *onlyReport {
			return report(o.Out)
		}
		if o.Measures = measures; len(measures) == 0 {
			o.Measures = bench.Measures()
		}
		for _, side := range *skip {
			o.Skip = append(o.Skip, bench.Side(side))
		}
		version, err := assets.ParseVersion(o.Kubernetes)
		if err = errors.Join(err, o.Validate()); err != nil {
			return err
		}
		o.Kubernetes = string(version)
		return errors.Join(bench.Run(cmd.Context(), o), report(o.Out))
	}
	return cmd
}

func report(dir string) error {
	samples, err := bench.Load(dir)
	if err != nil {
		return err
	}
	if len(samples) == 0 {
		return fmt.Errorf("%s holds no results", dir)
	}
	table := bench.Report(samples)
	fmt.Print(table)
	return os.WriteFile(filepath.Join(dir, "table.md"), []byte(table), 0o644)
}
