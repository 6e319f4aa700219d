package main

import (
	"github.com/spf13/cobra"

	"github.com/installer/installer/runtime"
)

func defragCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:        "defrag",
		SuggestFor: []string{"compact", "defragment"},
		Short:      "Give back etcd's free space, and clear a NOSPACE alarm",
		Long: `Compact etcd, and defragment its members one at a time, within quorum and the
leader last. If etcd was full and now has room, clear its NOSPACE alarm. It
deletes no object, so first delete what fills etcd. It asks first.`,
		Example: "  installer defrag --yes",
		Args:    arguments(),
		RunE: func(command *cobra.Command, _ []string) error {
			return a.change(command, runtime.Defrag, "The etcd of cluster %s is defragmented.")
		},
	}
	a.outputFlag(command)
	a.dryRunFlag(command)
	command.Flags().BoolVarP(&a.yes, "yes", "y", false, "go on without asking")
	return command
}
