package main

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/pkg/clusterfile"
)

// These are set by the linker. Go's own record of the build is the fallback.
var version, commit string

// pseudoVersion finds the commit in the version that Go gives to an untagged module.
var pseudoVersion = regexp.MustCompile(`\d{14}-([0-9a-f]{12})`)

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
		Short:   "Print the version, commit and supported Kubernetes versions",
		Example: "  installer version -o json",
		Args:    arguments(),
		RunE: func(*cobra.Command, []string) error {
			v := thisVersion()
			return result(a, v, func(w io.Writer) {
				fmt.Fprintf(w, "installer %s, commit %s\ninstaller-vip %s\nKubernetes %s to %s\n",
					v.Version, cmp.Or(v.Commit, "unknown (built without -buildvcs)"), v.VIP, v.OldestKubernetes, v.NewestKubernetes)
			})
		},
	}
	a.outputFlag(command)
	return command
}

func thisVersion() versions {
	v := versions{
		Version: version, Commit: commit, VIP: vip.Version,
		OldestKubernetes: fmt.Sprintf("1.%d", clusterfile.OldestMinor), NewestKubernetes: fmt.Sprintf("1.%d", clusterfile.NewestMinor),
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		v.Version, v.Commit = cmp.Or(v.Version, build.Main.Version), cmp.Or(v.Commit, commitOf(build))
	}
	return v
}

func commitOf(build *debug.BuildInfo) string {
	for _, setting := range build.Settings {
		if setting.Key == "vcs.revision" {
			return setting.Value
		}
	}
	if match := pseudoVersion.FindStringSubmatch(build.Main.Version); match != nil {
		return match[1]
	}
	return ""
}
