package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

// changing gives the options of a command that alters the cluster: it keeps a log, and asks before it disrupts.
func (a *app) changing(file *clusterfile.Cluster, command *cobra.Command) (runtime.Options, error) {
	o := a.options()
	o.Approve = a.approve
	return o, a.keepLog(file, command.Name())
}

// operation is one of the runtime's that needs only the file.
type operation func(context.Context, *clusterfile.Cluster, runtime.Options) (*runtime.Result, error)

// change runs an operation and reports on it. The headline has a verb for the cluster's name.
func (a *app) change(command *cobra.Command, run operation, headline string) error {
	file, err := a.load()
	if err != nil {
		return err
	}
	o, err := a.changing(file, command)
	if err != nil {
		return err
	}
	done, err := run(command.Context(), file, o)
	return a.report(done, err, fmt.Sprintf(headline, file.Metadata.Name))
}

func (a *app) approve(p *runtime.Plan) error {
	return a.confirm(p, "Go on? [y/N] ", isYes)
}

func isYes(answer string) bool {
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")
}

func (a *app) confirm(p *runtime.Plan, question string, agrees func(string) bool) error {
	if !p.Disrupts {
		return nil
	}
	if a.yes || !a.interactive() {
		a.view.Note(strings.TrimSuffix(planFor(a.stderr, p), "\n"))
	}
	if a.yes {
		return nil
	}
	if !a.interactive() {
		return exit{exitRefused, errors.New("the plan removes or restarts something, and there is no terminal to ask on\n  to go on, add --yes")}
	}
	if answer, err := a.ask("\n" + planFor(a.stderr, p) + "\n" + question); err != nil || !agrees(answer) {
		return exit{exitRefused, errors.New("the plan was not confirmed")}
	}
	return nil
}

// report prints what a planned command did, or would do, and passes its error on.
func (a *app) report(done *runtime.Result, failure error, headline string) error {
	if done == nil {
		return failure
	}
	if exitCode(failure) == exitRefused {
		// People have seen the plan that was not confirmed, and a program has not.
		return errors.Join(failure, result(a, done, func(io.Writer) {}))
	}
	if done.Plan.Changes && !a.dryRun {
		a.noteSlowest()
	}
	err := result(a, done, func(w io.Writer) {
		switch {
		case a.dryRun && done.Plan.Changes:
			fmt.Fprint(w, planFor(a.stdout, done.Plan))
		case failure != nil:
		case !done.Plan.Changes:
			fmt.Fprintln(w, "Nothing to change.")
		default:
			fmt.Fprintln(w, headline)
		}
		if done.Kubeconfig != "" {
			fmt.Fprintf(w, "Admin kubeconfig: %s\n", done.Kubeconfig)
		}
		if a.logFile != nil && failure == nil && done.Plan.Changes {
			fmt.Fprintf(w, "Log: %s\n", a.logFile.Name())
		}
	})
	if unread(err) {
		return failure
	}
	return errors.Join(failure, err)
}
