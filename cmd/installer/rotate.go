package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/installer/installer/runtime"
)

func rotateCommand(a *app) *cobra.Command {
	command := parent(&cobra.Command{
		Use:     "rotate",
		Short:   "Replace the CAs, the key for tokens or the key for Secrets",
		Example: "  installer rotate ca --dry-run",
	})
	command.AddCommand(
		rotation(a, &cobra.Command{
			Use:   "ca",
			Short: "Replace the CAs of the cluster, etcd and the front proxy",
			Long: `Take a backup, then replace the three CAs while the cluster serves: trust both,
switch to certificates from the new, and drop the old. The cluster's becomes
that of spec.certificates.ca, if the file names one. The plan says which people
and pods need the new CA. It also revives a cluster whose CA has expired.
After a stop or a failure, the same command goes on.`,
			Example: "  installer rotate ca\n  installer rotate ca --stop-after switch",
		}, "new CAs"),
		rotation(a, &cobra.Command{
			Use:   "service-account-key",
			Short: "Replace the key that signs service account tokens",
			Long: `Take a backup, then accept a new key, sign with it, give every pod a new token,
and drop the old key. The plan names the Secrets whose long-lived tokens stop
working. After a stop or a failure, the same command goes on.`,
			Example: "  installer rotate service-account-key\n  installer rotate service-account-key --now",
		}, "a new service account key"),
		rotation(a, &cobra.Command{
			Use:   "encryption-key",
			Short: "Replace the key that encrypts Secrets in etcd",
			Long: `Take a backup, give every master a new key, write with it, and store all
Secrets again. The old key goes only once etcd holds nothing that needs it.
After a stop or a failure, the same command goes on.`,
			Example: "  installer rotate encryption-key --yes",
		}, "a new encryption key"),
	)
	return command
}

// rotation completes the command for one kind of key, which is its name.
func rotation(a *app, command *cobra.Command, fresh string) *cobra.Command {
	var o runtime.RotateOptions
	flags, keys, unavailable := command.Flags(), command.Name(), "1"
	a.outputFlag(command)
	a.dryRunFlag(command)
	flags.BoolVarP(&a.yes, "yes", "y", false, "restart without asking")
	flags.StringVar(&o.StopAfter, "stop-after", "", "pause after this `stage`: trust or switch")
	if keys != "encryption-key" {
		flags.StringVar(&unavailable, "max-unavailable", "1", "kubelets to restart at once, as `N` or N%")
	}
	if keys == "service-account-key" {
		flags.BoolVar(&o.Now, "now", false, "drop the old key before pods have new tokens")
	}
	command.Args = arguments()
	command.RunE = func(command *cobra.Command, _ []string) error {
		// An unset variable in a script must not end a rotation that was meant to pause.
		if flags.Changed("stop-after") && o.StopAfter != "trust" && o.StopAfter != "switch" {
			return usage("--stop-after is trust or switch, not %q", o.StopAfter)
		}
		if o.Now && o.StopAfter != "" {
			return usage("--now drops the old key, and --stop-after keeps it; give only one")
		}
		file, err := a.load()
		if err != nil {
			return err
		}
		if o.MaxUnavailable, err = batchSize(unavailable, len(file.Spec.Nodes)); err != nil {
			return err
		}
		if o.Options, err = a.changing(file, command.Parent()); err != nil {
			return err
		}
		headline := fmt.Sprintf("Cluster %s has %s. Earlier backups hold the old keys, so take another: installer backup", file.Metadata.Name, fresh)
		if o.StopAfter != "" {
			headline = fmt.Sprintf("The rotation has stopped after its stage %s, and the old keys still work. To finish it, run: installer rotate %s", o.StopAfter, keys)
		}
		done, err := runtime.Rotate(command.Context(), file, keys, o)
		return a.report(done, err, headline)
	}
	return command
}
