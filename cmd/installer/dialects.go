package main

import (
	"github.com/spf13/cobra"

	"github.com/installer/installer/pkg/clusterfile"
)

// nativeFlag gives our name for a flag of sealer or sealos that means the same.
func nativeFlag(name string) string {
	switch name {
	case "Clusterfile":
		return "file"
	case "pk":
		return "key-file"
	case "cluster-name":
		return "cluster"
	case "password":
		return "passwd"
	}
	return name
}

// foreignFlags adds, unlisted, the flags of sealer and sealos that we have no use for, and gives the check of their values.
func foreignFlags(command *cobra.Command) func(*app, *clusterfile.Cluster) error {
	flags, hidden := command.Flags(), []string{"cluster", "env", "ignore-cache"}
	cluster := flags.StringP("cluster", "c", "", "")
	env := flags.StringArrayP("env", "e", nil, "")
	flags.Bool("ignore-cache", false, "")
	var all bool
	if command.Name() == "delete" {
		flags.BoolVarP(&all, "all", "a", false, "")
		flags.BoolP("prune", "p", true, "")
		hidden = append(hidden, "all", "prune")
	}
	for _, name := range hidden {
		flags.Lookup(name).Hidden = true
	}
	return func(a *app, file *clusterfile.Cluster) error {
		switch prune, err := flags.GetBool("prune"); {
		case all:
			return usage("delete removes only the hosts that it is given\n  to destroy the whole cluster, run: installer reset")
		case err == nil && !prune:
			return usage("--prune=false: delete always wipes what the installer put on a host")
		case *cluster != "" && *cluster != file.Metadata.Name:
			return usage("--cluster is %s, but %s describes %s\n  name that cluster's file with -f", *cluster, a.path, file.Metadata.Name)
		}
		if len(*env) > 0 {
			a.warn("--env has no effect: hosts get the cluster's own settings")
		}
		if flags.Changed("ignore-cache") {
			a.warn("--ignore-cache has no effect: the cache is checked by digest")
		}
		return nil
	}
}
