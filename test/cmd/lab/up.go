package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/installer/installer/test/internal/assets"
	"github.com/installer/installer/test/internal/lab"
	"github.com/installer/installer/test/internal/mirror"
)

// versionFlags adds the flags that choose releases. The result gives them, the main one first.
func versionFlags(cmd *cobra.Command) func() ([]assets.Version, error) {
	first := cmd.Flags().String("kubernetes", string(assets.DefaultKubernetes), "the release of Kubernetes")
	more := cmd.Flags().StringSlice("also-kubernetes", nil, "more releases for the mirror, to upgrade to")
	return func() (versions []assets.Version, err error) {
		for _, text := range slices.Concat([]string{*first}, *more) {
			version, err := assets.ParseVersion(text)
			if err != nil {
				return nil, err
			}
			versions = append(versions, version)
		}
		return versions, nil
	}
}

func upCommand(site lab.Site) *cobra.Command {
	cmd := &cobra.Command{Use: "up", Short: "Boot bare hosts and write their Clusterfile, replacing any lab", Args: cobra.NoArgs}
	var layout lab.Layout
	chosen, flags := versionFlags(cmd), cmd.Flags()
	flags.IntVar(&layout.Masters, "masters", 3, "masters m1, m2 ...")
	flags.IntVar(&layout.Nodes, "nodes", 3, "workers n1, n2 ...")
	flags.IntVar(&layout.Spares, "spares", 0, "hosts s1, s2 ... that the Clusterfile leaves out")
	flags.IntVar(&layout.VMs, "vms", 0, "workers v1, v2 ... with a kernel of their own")
	flags.BoolVar(&layout.Bastion, "bastion", false, "hide the hosts behind a bastion, b1")
	flags.BoolVar(&layout.IPv6, "ipv6", false, "give hosts IPv6 addresses too")
	flags.BoolVar(&layout.SecondNIC, "second-nic", false, "give hosts an eth1 on a second network")
	flags.BoolVar(&layout.NoDefaultRoute, "no-default-route", false, "give hosts no default route")
	flags.BoolVar(&layout.SSHDOnly, "sshd-only", false, "run only sshd on hosts, so that hundreds fit")
	flags.BoolVar(&layout.Metered, "metered", false, "have sshd log what lab traffic counts")
	flags.BoolVar(&layout.MemoryDisks, "memory-disks", false, "keep hosts' disks in memory, so that lab fill works")
	minimal := flags.Bool("minimal", false, "prepare only what the lab's own Clusterfile downloads; not with --vms")
	cmd.MarkFlagsMutuallyExclusive("minimal", "vms")
	flags.StringVar((*string)(&layout.Images), "image", "", "NAME for every host that can run it, and HOST=NAME for one, with commas between")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		versions, err := chosen()
		if err != nil {
			return err
		}
		layout.Kubernetes = versions[0]
		if err := layout.Validate(); err != nil {
			return err
		}
		if err := site.Cache.Prepare(cmd.Context(), assets.Wants{Kubernetes: versions, Minimal: *minimal}); err != nil {
			return err
		}
		if err := site.PrepareImages(cmd.Context(), layout); err != nil {
			return err
		}
		if err := site.Up(cmd.Context(), layout); err != nil {
			return err
		}
		cmd.PrintErrf("lab: up; the Clusterfile is in %s\n", site.Home())
		return nil
	}
	return cmd
}

func prepareCommand(site lab.Site) *cobra.Command {
	cmd := &cobra.Command{Use: "prepare", Short: "Download or build what a lab needs, and boot nothing", Args: cobra.NoArgs}
	chosen, vms := versionFlags(cmd), cmd.Flags().Bool("vms", false, "also prepare the kernel and disk of VMs")
	images := cmd.Flags().StringSlice("image", nil, "also prepare these images of hosts")
	var extras assets.Extras
	cmd.Flags().StringSliceVar(&extras.Containerd, "containerd", nil, "more versions of containerd, for spec.versions")
	cmd.Flags().StringSliceVar(&extras.Runc, "runc", nil, "more versions of runc")
	cmd.Flags().StringSliceVar(&extras.Etcd, "etcd", nil, "more tags of etcd's image")
	examples := cmd.Flags().StringSlice("example", nil, "also prepare the add-ons of these folders of examples/")
	conformance := cmd.Flags().Bool("conformance", false, "also prepare Kubernetes' own tests, and their images")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		versions, err := chosen()
		if err != nil {
			return err
		}
		if err := site.Cache.Prepare(cmd.Context(), assets.Wants{Kubernetes: versions, VMs: *vms}); err != nil {
			return err
		}
		if err := site.Cache.PrepareExamples(cmd.Context(), *examples); err != nil {
			return err
		}
		if *conformance {
			if _, err := site.Cache.Conformance(cmd.Context()); err != nil {
				return err
			}
		}
		for _, name := range *images {
			image, err := assets.FindImage(name)
			if err != nil {
				return err
			}
			if err := site.Cache.PrepareImage(cmd.Context(), image, *vms || image.VMOnly); err != nil {
				return err
			}
			if err := site.Cache.PrepareMirror(cmd.Context(), image, versions[0]); err != nil {
				return err
			}
		}
		return site.Cache.PrepareExtras(cmd.Context(), extras)
	}
	return cmd
}

func pathCommand(site lab.Site) *cobra.Command {
	cmd := &cobra.Command{Use: "path kubeadm|kubelet|kubectl", Short: "Print the path of a prepared program", Args: cobra.ExactArgs(1)}
	chosen := cmd.Flags().String("kubernetes", string(assets.DefaultKubernetes), "the release of Kubernetes")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		version, err := assets.ParseVersion(*chosen)
		if err != nil {
			return err
		}
		path, err := site.Cache.Program(args[0], version)
		if err == nil {
			fmt.Println(path)
		}
		return err
	}
	return cmd
}

func downCommand(site lab.Site) *cobra.Command {
	return &cobra.Command{
		Use: "down", Short: "Remove the lab, and keep the cache", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return site.Down(cmd.Context()) },
	}
}

func serveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "serve mirror|dns FOLDER", Hidden: true, Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			failed := make(chan error, 1)
			go func() { failed <- lab.Serve(args[0], mirror.Mirror(args[1])) }()
			select {
			case err := <-failed:
				return err
			case <-cmd.Context().Done():
				return nil
			}
		},
	}
}
