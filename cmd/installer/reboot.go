package main

import (
	"io"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime"
)

func rebootCommand(a *app) *cobra.Command {
	var o runtime.RebootOptions
	var unavailable string
	command := &cobra.Command{
		Use:        "reboot [flags] [-- COMMAND [ARGUMENT...]]",
		SuggestFor: []string{"restart", "patch"},
		Short:      "Drain and reboot hosts in turn, with a command before",
		Long: `Drain each host, run the command as root, reboot, wait until the host and the
cluster are healthy, and uncordon. Masters go one at a time and within quorum,
then workers in batches. It asks first, and stops at the first failure. The
same command then goes on with the hosts that are left, from any machine.`,
		Example: `  installer reboot --if-needed
  installer reboot --pool gpu --max-unavailable 25%
  installer reboot -- 'apt-get update && apt-get -y upgrade'`,
		Args: func(command *cobra.Command, args []string) error {
			// A host's name in this place would reboot all hosts, and run on each.
			if len(args) > 0 && command.ArgsLenAtDash() != 0 {
				return usage("%q is neither a flag nor after --\n  choose hosts with --hosts, and put a command after --", args[0])
			}
			if command.ArgsLenAtDash() == 0 && (len(args) == 0 || strings.TrimSpace(args[0]) == "") {
				return usage("the command after -- is empty")
			}
			return nil
		},
	}
	flags, chosen := command.Flags(), selectionFlags(command)
	a.outputFlag(command)
	a.dryRunFlag(command)
	flags.BoolVarP(&a.yes, "yes", "y", false, "drain and reboot without asking")
	flags.BoolVar(&o.IfNeeded, "if-needed", false, "reboot only where the distribution asks for it")
	flags.BoolVar(&o.StartOver, "start-over", false, "disregard what an unfinished run has done")
	flags.StringVar(&unavailable, "max-unavailable", "1", "workers to reboot at once, as `N` or N%")
	flags.DurationVar(&o.BootTimeout, "boot-timeout", 15*time.Minute, "time for each host to come back")
	removal := removalFlags(command, "in a drain, delete pods with no controller")
	command.RunE = func(command *cobra.Command, args []string) error {
		on, err := chosen.parse()
		if err != nil {
			return err
		}
		if o.BootTimeout <= 0 {
			return usage("--boot-timeout must be more than 0")
		}
		file, err := a.load()
		if err != nil {
			return err
		}
		if o.MaxUnavailable, err = batchSize(unavailable, len(file.Spec.Nodes)); err != nil {
			return err
		}
		if o.Options, err = a.changing(file, command); err != nil {
			return err
		}
		// Standard output is the result's.
		output := &hostLines{stdout: a.view, stderr: a.view}
		o.Removal, o.Command, o.Output = removal(), commandWords(args), output.of
		done, err := runtime.Reboot(command.Context(), file, on, o)
		output.flush()
		return a.report(done, err, "Every chosen host of cluster "+file.Metadata.Name+" has had its turn, and is healthy.")
	}
	return command
}

// commandWords takes a single argument for a line of shell.
func commandWords(args []string) []string {
	if len(args) == 1 {
		return []string{"sh", "-c", args[0]}
	}
	return args
}

// hostLines puts the hosts' output on two streams, each line after its host.
type hostLines struct {
	stdout, stderr io.Writer

	mu      sync.Mutex
	writers []*prefixed
}

func (l *hostLines) of(host string) (stdout, stderr io.Writer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	out, errs := &prefixed{mu: &l.mu, out: l.stdout, host: host}, &prefixed{mu: &l.mu, out: l.stderr, host: host}
	l.writers = append(l.writers, out, errs)
	return out, errs
}

// flush writes the last lines, which have no end.
func (l *hostLines) flush() {
	for _, w := range l.writers {
		w.flush()
	}
}

// besideView writes to a terminal on which a live view is drawn.
type besideView struct {
	view *progress.View
	out  io.Writer
}

func (b besideView) Write(data []byte) (n int, err error) {
	b.view.Pause(func() { n, err = b.out.Write(data) })
	return n, err
}
