package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/installer/installer/runtime"
)

func logsCommand(a *app) *cobra.Command {
	var request runtime.LogRequest
	command := &cobra.Command{
		Use:   "logs [UNIT_OR_COMPONENT]",
		Short: "Show hosts' logs over SSH, also while the API is down",
		Long: `Show the logs of a systemd unit, of the kernel, or of a component: etcd,
apiserver, controller-manager, scheduler, kube-proxy, coredns, flannel, vip,
floating, registry, network-policies, or the start of any pod's name in
kube-system. The default is kubelet. Each line starts with its host and its time
in UTC.`,
		Example: `  installer logs etcd --since 15m
  installer logs containerd --hosts 192.0.2.21 --follow`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return arguments("UNIT_OR_COMPONENT")(command, args)
		},
	}
	chosen, flags := selectionFlags(command), command.Flags()
	flags.DurationVar(&request.Since, "since", 0, "all lines of this much time, such as 15m or 2h")
	flags.IntVar(&request.Lines, "tail", 100, "the last `number` of lines of each log")
	flags.BoolVar(&request.Follow, "follow", false, "go on with new lines until Ctrl-C")
	exclude(command, "since", "tail")
	command.RunE = func(command *cobra.Command, args []string) error {
		if request.Lines < 1 || request.Since <= 0 && flags.Changed("since") {
			return usage("--since and --tail must be more than 0")
		}
		request.Name = "kubelet"
		if len(args) > 0 {
			request.Name = args[0]
		}
		on, err := chosen.parse()
		if err != nil {
			return err
		}
		file, err := a.load()
		if err != nil {
			return err
		}
		// A worker that is away must not fail a question that only masters can answer.
		on.Masters = on.Masters || !on.Nodes && len(on.Hosts)+len(on.Pools) == 0 && onlyOnMasters(request.Name)
		var mu sync.Mutex
		outcomes, err := runtime.Logs(command.Context(), file, on, request, func(host string) io.Writer {
			return &prefixed{mu: &mu, out: a.stdout, host: host}
		}, a.options())
		switch {
		case request.Follow && signalled(command.Context()):
			return nil
		case err != nil && outcomes == nil:
			return exit{exitUsage, err}
		}
		return errors.Join(err, unreadLogs(request.Name, outcomes))
	}
	return command
}

// signalled is how following is meant to end.
func signalled(ctx context.Context) bool { return ctx.Err() != nil }

func onlyOnMasters(name string) bool {
	return slices.Contains([]string{
		"etcd", "apiserver", "kube-apiserver", "controller-manager", "kube-controller-manager", "scheduler", "kube-scheduler", "registry",
	}, name)
}

// unreadLogs passes over the hosts that have no such log, unless none has it.
func unreadLogs(name string, outcomes []runtime.Outcome) (failures error) {
	lacking := 0
	for _, o := range outcomes {
		if errors.Is(o.Err, runtime.ErrNoLog) {
			lacking++
		} else if o.Err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", o.Host, o.Err))
		}
	}
	if lacking == 0 || slices.ContainsFunc(outcomes, func(o runtime.Outcome) bool { return o.Err == nil }) {
		return failures
	}
	return errors.Join(failures, fmt.Errorf("no host that was read has a unit or a system pod named %s\n"+
		"  for the names, see: installer logs --help\n  for why a pod has not started, see: installer logs kubelet", name))
}
