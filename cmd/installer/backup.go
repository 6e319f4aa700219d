package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

func (a *app) backupCommand() *cobra.Command {
	var o runtime.BackupOptions
	var recipientFiles []string
	command := &cobra.Command{
		Use:   "backup",
		Short: "Save etcd's data, the keys and the settings in one file",
		Long: `Write a checked etcd snapshot, the CAs, the encryption keys and the cluster's
settings into one file, which is all that restore needs. Whoever can read it
controls the cluster, so encrypt it or keep it safe. It holds no volumes.`,
		Example: `  installer backup --out prod.backup
  installer backup --out prod.backup.age --recipients-file admins.txt`,
		Args: arguments(),
	}
	a.outputFlag(command)
	a.dryRunFlag(command)
	flags := command.Flags()
	flags.StringVar(&o.Out, "out", "", "the `file`; by default a new one in the state folder")
	flags.BoolVar(&o.Force, "force", false, "replace a file that is not a backup of this cluster")
	flags.StringArrayVar(&o.Recipients, "recipient", nil, "encrypt for this age public `key`; may repeat")
	flags.StringArrayVar(&recipientFiles, "recipients-file", nil, "encrypt for the keys in this `file`; may repeat")
	flags.BoolVar(&o.Passphrase.Prompt, "ask-passphrase", false, "encrypt with a passphrase that you type")
	passphraseFlags(command, &o.Passphrase)
	exclude(command, "ask-passphrase", "passphrase-env", "passphrase-file")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := refuseBlank(command, "out", "passphrase-env", "passphrase-file"); err != nil {
			return err
		}
		if o.Out == "-" {
			return usage("a backup is put in place whole, so it cannot go to standard output\n  name a file with --out")
		}
		listed, err := readKeys(recipientFiles)
		if err != nil {
			return err
		}
		o.Recipients = append(o.Recipients, listed...)
		file, err := a.load()
		if err != nil {
			return err
		}
		if o.Options, err = a.changing(file, command); err != nil {
			return err
		}
		done, err := runtime.Backup(command.Context(), file, o)
		if err != nil {
			return err
		}
		return a.report(done, nil, fmt.Sprintf("Backed up cluster %s to %s", file.Metadata.Name, done.Backup))
	}
	return command
}

func (a *app) restoreCommand() *cobra.Command {
	var o runtime.RestoreOptions
	var survivor string
	var identityFiles []string
	command := &cobra.Command{
		Use:   "restore",
		Short: "Rebuild the control plane from a backup or a surviving master",
		Long: `Rebuild the control plane on the masters that the file lists, which may be blank
or at new addresses. Workers and their pods carry on. The data that it replaces
is set aside on each master. It asks first. After any failure, run it again.`,
		Example: `  installer restore --from prod.backup
  installer restore --from-survivor 192.0.2.11`,
		Args: arguments(),
	}
	a.changeFlags(command)
	flags := command.Flags()
	flags.StringVar(&o.From, "from", "", "a backup `file`, or a master's scheduled snapshot")
	flags.StringVar(&survivor, "from-survivor", "", "the `master` to go on with, after quorum is lost")
	flags.StringArrayVar(&identityFiles, "identity", nil, "`file` with an age private key; may repeat")
	passphraseFlags(command, &o.Passphrase)
	require(command, "from", "from-survivor")
	exclude(command, "from", "from-survivor")
	exclude(command, "from-survivor", "identity", "passphrase-env", "passphrase-file")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		if err := refuseBlank(command, "from", "from-survivor", "passphrase-env", "passphrase-file"); err != nil {
			return err
		}
		if survivor != "" {
			host, err := parseHost("--from-survivor", survivor)
			if err != nil {
				return err
			}
			o.Survivor = &host
		}
		if o.Identities, err = readKeys(identityFiles); err != nil {
			return err
		}
		file, err := a.load()
		if err != nil {
			return err
		}
		if o.Options, err = a.changing(file, command); err != nil {
			return err
		}
		done, err := runtime.Restore(command.Context(), file, o)
		return a.report(done, err, "Cluster "+file.Metadata.Name+" is restored.")
	}
	return command
}

func passphraseFlags(command *cobra.Command, passphrase *clusterfile.Secret) {
	command.Flags().StringVar(&passphrase.Env, "passphrase-env", "", "environment `variable` with the passphrase")
	command.Flags().StringVar(&passphrase.File, "passphrase-file", "", "`file` with the passphrase")
}

// refuseBlank keeps a script's unset variable from passing for a flag that was left out, and so for no encryption.
func refuseBlank(command *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := command.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return usage("--%s is blank; give it a value", name)
		}
	}
	return nil
}

// readKeys reads files of age keys.
func readKeys(paths []string) (texts []string, err error) {
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return nil, exit{exitUsage, err}
		}
		text, err := io.ReadAll(io.LimitReader(file, 1<<20))
		file.Close()
		if err != nil {
			return nil, exit{exitUsage, err}
		}
		texts = append(texts, string(text))
	}
	return texts, nil
}
