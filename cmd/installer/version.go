package main

import (
	"cmp"
	"fmt"
	"io"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/vip"
)

// commit is set by the linker. Go's own record of the build is the fallback.
var commit string

type versions struct {
	Version          string `json:"version"`
	Commit           string `json:"commit"`
	VIP              string `json:"vip"`
	OldestKubernetes string `json:"oldestKubernetes"`
	NewestKubernetes string `json:"newestKubernetes"`
}

func (a *app) versionCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print the version, and the Kubernetes versions supported",
		Example: "  installer version -o json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			v := thisVersion()
			return result(a, v, func(w io.Writer) {
				fmt.Fprintf(w, "installer %s, commit %s\ninstaller-vip %s\nKubernetes %s to %s\n",
					v.Version, cmp.Or(v.Commit, "unknown"), v.VIP, v.OldestKubernetes, v.NewestKubernetes)
			})
		},
	}
	a.outputFlag(command)
	return command
}

func thisVersion() versions {
	v := versions{
		Commit: commit, VIP: vip.Version,
		OldestKubernetes: fmt.Sprintf("1.%d", clusterfile.OldestMinor), NewestKubernetes: fmt.Sprintf("1.%d", clusterfile.NewestMinor),
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		v.Version = build.Main.Version
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				v.Commit = cmp.Or(v.Commit, setting.Value)
			}
		}
	}
	return v
}
