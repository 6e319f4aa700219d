package main

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

func (a *app) applyCommand() *cobra.Command {
	var o runtime.ApplyOptions
	var exitCode bool
	var unavailable string
	command := &cobra.Command{
		Use:        "apply",
		SuggestFor: []string{"create", "install", "run", "up"},
		Short:      "Make the cluster match the file",
		Long: `Create the cluster, add the hosts that it lacks, repair those that were
reimaged or half joined, set labels and taints, and roll out changed settings
or a new spec.kubernetes. After any failure, run it again. It asks before it
removes or restarts anything.

To try a change first, choose hosts with --hosts, --pool, --masters-only or
--nodes-only. Only those change; the rest shows as drift until a plain apply.`,
		Example: `  installer apply -f Clusterfile
  installer apply --dry-run --exit-code
  installer apply --hosts worker-1
  installer apply --max-unavailable 20% --delete-emptydir-data`,
		Args: arguments(),
	}
	a.changeFlags(command)
	a.waitFlag(command)
	command.Flags().BoolVar(&o.Prune, "prune", false, "remove members and add-ons that the file no longer lists")
	command.Flags().BoolVar(&exitCode, "exit-code", false, "with --dry-run, exit 4 if anything would change")
	command.Flags().StringVar(&unavailable, "max-unavailable", "1", "workers to update at once, as `N` or N%")
	chosen := selectionFlags(command)
	removal := removalFlags(command, "in a drain, delete pods with no controller")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if exitCode && !a.dryRun {
			return usage("--exit-code goes with --dry-run")
		}
		var err error
		if o.Only, err = chosen.parse(); err != nil {
			return err
		}
		if o.Prune && chosen.given() {
			return usage("--prune is for the whole cluster, so it does not go with a choice of hosts\n  to remove single hosts, run: installer delete")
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
		o.Removal = removal()
		done, err := runtime.Apply(command.Context(), file, o)
		headline := "Cluster " + file.Metadata.Name + " is ready."
		if file.Spec.Network.CNI == clusterfile.NoCNI && !file.Spec.Network.Existing && !slices.ContainsFunc(file.Spec.Addons, func(a clusterfile.Addon) bool { return a.PodNetwork }) {
			headline = "Cluster " + file.Metadata.Name + " is up. Its nodes and DNS work once it has your pod network."
		}
		if chosen.given() {
			headline = "The chosen hosts of cluster " + file.Metadata.Name + " are done. To see what is left, run: installer apply --dry-run"
		}
		if err = a.report(done, err, headline); err == nil && exitCode && (done.Plan.Changes || len(done.Plan.Unlisted) > 0) {
			return exit{code: exitDrift}
		}
		return err
	}
	return command
}

// batchSize rounds a share of the workers down, but to no less than one.
func batchSize(text string, workers int) (int, error) {
	digits, share := strings.CutSuffix(strings.TrimSpace(text), "%")
	n, err := strconv.Atoi(digits)
	if err != nil || n < 1 || share && n > 100 {
		return 0, usage("--max-unavailable is %q; give a number of workers from 1, or a share from 1%% to 100%%", text)
	}
	if share {
		return max(workers*n/100, 1), nil
	}
	return n, nil
}

func (a *app) resetCommand() *cobra.Command {
	var o runtime.ResetOptions
	command := &cobra.Command{
		Use:        "reset",
		SuggestFor: []string{"destroy", "uninstall"},
		Short:      "Destroy the whole cluster",
		Long: `Wipe all that the installer put on every host of the cluster, etcd's data
included. It shows what will go and asks for the cluster's name. An external
etcd is not touched. To remove only some hosts, use delete.`,
		Example: "  installer reset -f Clusterfile",
		Args:    arguments(),
		RunE: func(command *cobra.Command, _ []string) error {
			file, err := a.load()
			if err != nil {
				return err
			}
			if o.Options, err = a.changing(file, command); err != nil {
				return err
			}
			name, data, after := file.Metadata.Name, " and all its data", "Its hosts can take a fresh install."
			if file.Spec.Etcd.External.Enabled() {
				data, after = " and its keys", "Its data is still in the external etcd."
			}
			o.Approve = func(p *runtime.Plan) error {
				return a.confirm(p, "This destroys cluster "+name+data+". Type its name to go on: ", func(s string) bool { return s == name })
			}
			done, err := runtime.Reset(command.Context(), file, o)
			return a.report(done, err, "Cluster "+name+" is gone. "+after)
		},
	}
	a.changeFlags(command)
	command.Flags().Lookup("yes").Usage = "destroy the cluster without asking for its name"
	command.Flags().BoolVar(&o.Force, "force", false, "go on without hosts that cannot be reached")
	return command
}

// removalFlags adds kubectl drain's flags, and gives their values once they are parsed.
func removalFlags(command *cobra.Command, force string) func() runtime.Removal {
	var r runtime.Removal
	var grace, skipWait int
	flags := command.Flags()
	flags.BoolVar(&r.Force, "force", false, force)
	flags.BoolVar(&r.DeleteEmptyDirData, "delete-emptydir-data", false, "drain pods that have emptyDir data")
	flags.BoolVar(&r.DisableEviction, "disable-eviction", false, "delete pods in spite of disruption budgets")
	flags.DurationVar(&r.Timeout, "timeout", 5*time.Minute, "time for each node's drain")
	flags.IntVar(&grace, "grace-period", -1, "`seconds` for each pod to end; -1 is its own")
	flags.IntVar(&skipWait, "skip-wait-for-delete-timeout", 0, "ignore pods deleted this many seconds ago")
	flags.StringVar(&r.PodSelector, "pod-selector", "", "drain only the pods with these `labels`")
	flags.Bool("ignore-daemonsets", true, "always on")
	flags.Lookup("ignore-daemonsets").Hidden = true
	return func() runtime.Removal {
		r.SkipWaitForDeleteTimeout = time.Duration(skipWait) * time.Second
		if grace >= 0 {
			r.GracePeriod = new(time.Duration(grace) * time.Second)
		}
		return r
	}
}
