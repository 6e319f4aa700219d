// Command installer turns Linux hosts with nothing but SSH into a highly available kubeadm cluster, and keeps it so.
package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime"
)

// Exit codes. Scripts depend on them.
const (
	exitFailed  = 1
	exitUsage   = 2
	exitRefused = 3
	exitDrift   = 4
)

// exit is an error with its exit code. With no cause, the command has already said all there is to say.
type exit struct {
	code  int
	cause error
}

func (e exit) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

func (e exit) Unwrap() error { return e.cause }

func usage(format string, args ...any) error { return exit{exitUsage, fmt.Errorf(format, args...)} }

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := watchSignals()
	defer stop()

	a := &app{ctx: ctx, stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.root()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		err = errInterrupted
	case err != nil && !a.started:
		err = misuse(command, err)
	}
	if failure := a.closeTrace(); failure != nil {
		err = errors.Join(err, failure)
	}
	if a.view != nil {
		a.view.Close()
	}
	if !a.started {
		a.output = askedFormat(args)
	}
	if a.output == formatPrometheus && !hasMetrics(command) {
		a.output = formatText
	}
	if failure := a.document.print(a.stdout, a.output, err); !unread(failure) {
		err = errors.Join(err, failure)
	}
	return a.finish(err)
}

func (a *app) root() *cobra.Command {
	root := parent(&cobra.Command{
		Use:   "installer",
		Short: "Turn Linux hosts with only SSH into a highly available Kubernetes cluster",
		Long: `Turn Linux hosts with only SSH into a highly available Kubernetes cluster.
A Clusterfile names the hosts, and apply makes them match it. To upgrade or to
change a setting, edit the file and apply it. After any failure, fix the cause
and run the same command again.`,
		Example: `  installer init --masters 192.0.2.11-192.0.2.13 --nodes 192.0.2.21
  installer check
  installer apply`,
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			a.started = true
			return a.checkFlags(command)
		},
	})
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(explainFlag)
	a.globalFlags(root)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Files", []*cobra.Command{a.initCommand(), a.validateCommand(), a.renderCommand(), a.convertCommand(), a.schemaCommand()}},
		{"Change a cluster", []*cobra.Command{a.applyCommand(), adoptCommand(a), a.joinCommand(), a.deleteCommand(), rebootCommand(a), a.certsCommand(), rotateCommand(a), defragCommand(a), a.resetCommand()}},
		{"Back up and restore", []*cobra.Command{a.backupCommand(), a.restoreCommand()}},
		{"Offline sites", []*cobra.Command{a.bundleCommand(), a.imagesCommand(), cacheCommand(a)}},
		{"Look at and reach a cluster", []*cobra.Command{
			a.checkCommand(), a.statusCommand(), logsCommand(a), a.kubeconfigCommand(), a.recoverCommand(), a.execCommand(), a.copyCommand(),
			a.supportCommand(),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(a.versionCommand())
	addHelp(root)
	return root
}

// finish reports the error, if there is one, and gives the exit code.
func (a *app) finish(err error) int {
	code := exitCode(err)
	if err != nil && err.Error() != "" {
		text := remote.Clean(advised(err))
		if a.log != nil {
			a.log.WithField("code", code).Error(text)
		}
		if a.log == nil || a.logFormat != "json" {
			fmt.Fprintln(a.stderr, a.failure(text, code))
			if code == exitFailed && a.logFile != nil {
				fmt.Fprintln(a.stderr, "Full log:", a.logFile.Name())
			}
		}
	}
	if a.logFile != nil {
		a.logFile.Close()
	}
	return code
}

// advised gives a bare error of the file system the next step that others come with.
func advised(err error) string {
	text := err.Error()
	if _, ok := errors.AsType[*fs.PathError](err); !ok || strings.Contains(text, "\n") {
		return text
	}
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.EISDIR):
		return text + "\n  check the path, and run the command again"
	case errors.Is(err, fs.ErrPermission):
		return text + "\n  change its permissions, or name another path"
	}
	return text
}

// failure starts a refusal, or a list of faults, on a line of its own.
func (a *app) failure(text string, code int) string {
	switch {
	case code == exitRefused:
		return a.headed(red, "Refused; nothing was changed.", "\n"+text)
	case strings.Contains(strings.ReplaceAll(text, "\n ", ""), "\n"):
		return a.headed(red, "Error:", "\n"+text)
	}
	return a.headed(red, "Error:", " "+text)
}

func exitCode(err error) int {
	var coded exit
	var faults clusterfile.Faults
	switch {
	case err == nil:
		return 0
	case errors.Is(err, runtime.ErrFailed):
		return exitFailed // Whatever a step stumbled over, hosts may have changed.
	case errors.As(err, &coded):
		return coded.code
	case errors.Is(err, runtime.ErrRefused):
		return exitRefused
	case errors.As(err, &faults), errors.Is(err, runtime.ErrNoSuchHost), errors.Is(err, runtime.ErrBadKey):
		return exitUsage
	}
	return exitFailed
}
