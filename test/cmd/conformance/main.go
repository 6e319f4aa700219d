// Command conformance builds a cluster on the lab, and runs those of Kubernetes' own tests that have not yet passed.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/installer/installer/test/internal/assets"
	"github.com/installer/installer/test/internal/conformance"
	"github.com/installer/installer/test/internal/lab"
	"github.com/installer/installer/test/internal/process"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := command().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(1)
	}
}

type options struct {
	policies, list, again, inside bool
	processes                     int
}

func command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use: "conformance", SilenceErrors: true, SilenceUsage: true, Args: cobra.NoArgs,
		Long: "Build a cluster, replacing any lab that is up, and run the conformance tests that have not passed.",
		RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd.Context(), o) },
	}
	cmd.Flags().BoolVar(&o.policies, "policies", false, "take a sample of the NetworkPolicy tests instead, on VMs")
	cmd.Flags().BoolVar(&o.list, "list", false, "run nothing, and show the count")
	cmd.Flags().BoolVar(&o.again, "again", false, "forget the earlier verdicts")
	cmd.Flags().BoolVar(&o.inside, "inside", false, "under lab run, use the cluster that is there")
	cmd.Flags().IntVar(&o.processes, "processes", 10, "tests to run at once")
	return cmd
}

// suite is a list of tests, and the lab that they need.
type suite struct {
	name, layout string
	tests        []string
	// batch is how many tests one run of ginkgo gets.
	batch int
}

func chooseSuite(o options, programs string) (s suite, err error) {
	if o.policies {
		return suite{"policies", "--masters 1 --nodes 0 --vms 2", []string{
			"Netpol NetworkPolicy between server and client should support a 'default-deny-ingress' policy [",
			"Netpol NetworkPolicy between server and client should enforce policy based on PodSelector and NamespaceSelector [",
			"Netpol NetworkPolicy between server and client should enforce egress policy allowing traffic to a server in a different namespace based on",
		}, 1}, nil
	}
	tests, err := conformance.Listed(programs + "/conformance.yaml")
	return suite{"conformance", "--masters 3 --nodes 2", tests, max(len(tests), 1)}, err
}

func run(ctx context.Context, o options) error {
	dir, cacheErr := lab.CacheDir()
	official, sourceErr := assets.ChooseSource(ctx, os.Getenv("LAB_SOURCE"), http.DefaultTransport)
	if err := errors.Join(cacheErr, sourceErr); err != nil {
		return err
	}
	programs, err := (&assets.Cache{Dir: dir, Log: os.Stderr, Official: official}).Conformance(ctx)
	if err != nil {
		return err
	}
	s, err := chooseSuite(o, programs)
	if err != nil {
		return err
	}
	results := conformance.Results(filepath.Join(dir, "conformance", s.name+".jsonl"))
	if o.again {
		if err := os.RemoveAll(string(results)); err != nil {
			return err
		}
	}
	verdicts, err := results.Read()
	if err != nil {
		return err
	}
	switch left := conformance.Count(s.tests, verdicts).Left(); {
	case o.list || len(left) == 0:
	case o.inside:
		return s.runInside(ctx, o, programs, results, left)
	default:
		if err := s.runOnNewLab(ctx, o); err != nil {
			return err
		}
	}
	verdicts, err = results.Read()
	tally := conformance.Count(s.tests, verdicts)
	tally.Print(os.Stdout)
	if err == nil && !o.list && len(tally.Left()) > 0 {
		err = fmt.Errorf("not all have passed; see %s", logOf(results))
	}
	return err
}

func logOf(results conformance.Results) string {
	return strings.TrimSuffix(string(results), "jsonl") + "log"
}

// hostsMirror lets hosts pull the tests' images under their own names.
const hostsMirror = "spec:\n  registry:\n    mirrors: [{registry: registry.k8s.io, urls: [\"http://198.18.0.1:5000/registry.k8s.io\"]}]\n"

// runOnNewLab goes by the programs beside this one.
func (s suite) runOnNewLab(ctx context.Context, o options) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program := filepath.Join(filepath.Dir(self), "lab")
	call := func(ctx context.Context, args ...string) error {
		cmd := process.Command(ctx, program, args...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return cmd.Run()
	}
	if err := call(ctx, slices.Concat([]string{"up", "--kubernetes", string(assets.ConformanceKubernetes)}, strings.Fields(s.layout))...); err != nil {
		return err
	}
	if os.Getenv("LAB_KEEP") != "1" {
		defer func() { err = errors.Join(err, call(context.WithoutCancel(ctx), "down")) }()
	}
	home, err := process.Output(process.Command(ctx, program, "dir"))
	if err != nil {
		return err
	}
	path := strings.TrimSpace(home) + "/Clusterfile"
	text, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, []byte(strings.Replace(string(text), "spec:\n", hostsMirror, 1)), 0o644)
	}
	if err == nil {
		err = call(ctx, "run", "--", "installer", "apply")
	}
	if err != nil {
		return err
	}
	return call(ctx, "run", "--", self, "--inside", fmt.Sprint("--policies=", o.policies), fmt.Sprint("--processes=", o.processes))
}

func (s suite) runInside(ctx context.Context, o options, programs string, results conformance.Results, tests []string) error {
	version, err := process.Output(process.Command(ctx, "installer", "version"))
	if err == nil {
		err = os.MkdirAll(filepath.Dir(string(results)), 0o755)
	}
	if err != nil {
		return err
	}
	log, err := os.OpenFile(logOf(results), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	first, _, _ := strings.Cut(version, "\n")
	// With only one process, ginkgo would print its verdicts in another form.
	runner := conformance.Runner{Programs: programs, Processes: max(min(o.processes, s.batch), 2), Results: results, Installer: first, Out: os.Stdout, Log: log}
	for batch := range slices.Chunk(tests, s.batch) {
		if err := runner.Run(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}
