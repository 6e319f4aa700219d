package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime"
)

// longestLine bounds what is held back of a host's line that does not end.
const longestLine = 64 << 10

// fanOutFlags adds the flags that choose hosts, and gives the file with that choice once they are parsed.
func (a *app) fanOutFlags(command *cobra.Command) func() (*clusterfile.Cluster, runtime.Selection, error) {
	chosen := selectionFlags(command)
	a.dryRunFlag(command)
	return func() (file *clusterfile.Cluster, on runtime.Selection, err error) {
		if on, err = chosen.parse(); err == nil {
			file, err = a.load()
		}
		return file, on, err
	}
}

func (a *app) execCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "exec [flags] -- COMMAND [ARGUMENT...]",
		Short: "Run a command as root on many hosts",
		Long: `Run a command on every host of the file, or on those chosen. Arguments arrive
as they are; a single one is a line for sh. Each line of output starts with its
host. It exits 1 if the command fails anywhere. With --rolling it takes the
lock, runs on one host at a time and within quorum, and stops at the first
failure or when the cluster turns unhealthy.`,
		Example: `  installer exec --masters-only -- df -h /var/lib/etcd
  installer exec -- 'journalctl -u kubelet | tail -n 3'
  installer exec --rolling -- systemctl restart containerd`,
		Args: arguments("COMMAND..."),
	}
	command.Flags().SetInterspersed(false)
	a.outputFlag(command)
	rolling := command.Flags().Bool("rolling", false, "one host at a time, while the cluster stays healthy")
	// Scripts give it to every command that changes something.
	command.Flags().BoolP("yes", "y", false, "exec never asks")
	command.Flags().Lookup("yes").Hidden = true
	selection := a.fanOutFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		file, on, err := selection()
		if err != nil {
			return err
		}
		exec, o := runtime.Exec, a.options()
		output := &hostLines{stdout: a.stdout, stderr: a.stderr}
		if *rolling {
			exec, output = runtime.ExecRolling, &hostLines{stdout: besideView{a.view, a.stdout}, stderr: besideView{a.view, a.stderr}}
		}
		if a.output == formatJSON {
			kept := &captures{streams: map[string][2]*capture{}}
			outcomes, err := exec(command.Context(), file, on, commandWords(args), kept.of, o)
			return kept.report(a, outcomes, err)
		}
		outcomes, err := exec(command.Context(), file, on, commandWords(args), output.of, o)
		output.flush()
		return errors.Join(a.reportOutcomes(outcomes, "run on"), err)
	}
	return command
}

func (a *app) copyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "copy SOURCE TARGET",
		Short:   "Copy a file or folder to many hosts",
		Long:    "Copy to an absolute path on every host of the file, or on those chosen.\nA target that ends in / is a folder to copy into.",
		Example: "  installer copy --nodes-only limits.conf /etc/security/limits.d/",
		Args:    arguments("SOURCE", "TARGET"),
	}
	selection := a.fanOutFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		file, on, err := selection()
		if err != nil {
			return err
		}
		outcomes, err := runtime.Copy(command.Context(), file, on, args[0], args[1], a.options())
		if err != nil && outcomes == nil {
			return exit{exitUsage, err}
		}
		return errors.Join(err, a.reportOutcomes(outcomes, "copy to"))
	}
	return command
}

func (a *app) reportOutcomes(outcomes []runtime.Outcome, verb string) (failures error) {
	a.view.Close()
	for _, o := range outcomes {
		exited := (*remote.ExitError)(nil)
		switch {
		case a.dryRun:
			fmt.Fprintf(a.stdout, "would %s %s\n", verb, o.Host)
		case errors.As(o.Err, &exited) && verb == "run on":
			// Its output has been shown already.
			failures = errors.Join(failures, fmt.Errorf("%s: exit code %d", o.Host, exited.Code))
		case o.Err != nil:
			failures = errors.Join(failures, fmt.Errorf("%s: %w", o.Host, o.Err))
		}
	}
	return failures
}

// prefixed writes whole lines, each after its host and without escape codes.
type prefixed struct {
	mu      *sync.Mutex
	out     io.Writer
	host    string
	pending []byte
}

func (p *prefixed) Write(data []byte) (int, error) {
	p.pending = append(p.pending, data...)
	end := bytes.LastIndexByte(p.pending, '\n') + 1
	if len(p.pending)-end > longestLine {
		end = len(p.pending)
	}
	p.emit(p.pending[:end])
	p.pending = p.pending[end:]
	return len(data), nil
}

func (p *prefixed) flush() { p.emit(p.pending) }

func (p *prefixed) emit(text []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for line := range strings.Lines(string(text)) {
		fmt.Fprintf(p.out, "%s: %s\n", p.host, remote.Clean(strings.TrimSuffix(line, "\n")))
	}
}
