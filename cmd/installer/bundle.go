package main

import (
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/installer/installer/runtime"
)

func (a *app) bundleFlag(command *cobra.Command) {
	command.Flags().StringVar(&a.bundle, "bundle", "", "a bundle `file` that replaces every download")
}

func (a *app) bundleCommand() *cobra.Command {
	command := parent(&cobra.Command{
		Use:   "bundle",
		Short: "Build, inspect and push the one file that an offline site needs",
		Example: `  installer bundle build --out site.bundle
  installer apply --bundle site.bundle`,
	})
	command.AddCommand(a.buildCommand(), a.inspectCommand(), a.pushCommand())
	return command
}

func (a *app) buildCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "build --out FILE",
		Short: "Pack all that the Clusterfile needs, touching no host",
		Long: `Pack programs, images, add-ons, hooks and CAs. The same inputs give the same
bytes. Registry logins come from Docker's config and helpers.`,
		Example: "  installer bundle build --out site.bundle --arch amd64,arm64",
		Args:    arguments(),
	}
	a.outputFlag(command)
	out := command.Flags().String("out", "", "the `file` to write")
	architectures := command.Flags().StringSlice("arch", []string{"amd64"}, "a `list` of the hosts' architectures: amd64, arm64")
	require(command, "out")
	command.RunE = func(command *cobra.Command, _ []string) error {
		for _, arch := range *architectures {
			if arch != "amd64" && arch != "arm64" {
				return usage("--arch takes amd64 and arm64, not %q", arch)
			}
		}
		if *out == "" || *out == "-" || len(*architectures) == 0 {
			return usage("--out needs a file, and --arch an architecture")
		}
		file, err := a.load()
		if err != nil {
			return err
		}
		// Compressing makes much garbage, which would otherwise double the memory in use.
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(80 << 20))
		built, err := runtime.BuildBundle(command.Context(), file, *out, *architectures, a.options())
		if err != nil {
			return err
		}
		return result(a, built, func(w io.Writer) { fmt.Fprintf(w, "Wrote %s: %s.\n", *out, summary(built)) })
	}
	return command
}

func summary(b *runtime.Bundle) string {
	kinds := map[string]int{}
	for _, item := range b.Contents {
		kinds[item.Kind]++
	}
	return fmt.Sprintf("Kubernetes %s for %s, with %s, %s and %s", b.Kubernetes, strings.Join(b.Architectures, " and "),
		count(kinds["program"], "program"), count(kinds["image"], "image"), count(kinds["file"], "file"))
}

func (a *app) inspectCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "inspect FILE",
		Short:   "List a bundle, and check it",
		Example: "  installer bundle inspect --verify site.bundle",
		Args:    arguments("FILE"),
	}
	a.outputFlag(command)
	verify := command.Flags().Bool("verify", false, "check every file against its digest")
	command.RunE = func(command *cobra.Command, args []string) error {
		found, err := runtime.InspectBundle(command.Context(), args[0], *verify)
		if err != nil {
			return err
		}
		return result(a, found, func(w io.Writer) {
			table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "KIND\tNAME\tARCH\tSIZE\tDIGEST")
			for _, item := range found.Contents {
				fmt.Fprintf(table, "%s\t%s\t%s\t%.1f MB\t%.19s\n", item.Kind, item.Name, item.Arch, float64(item.Size)/1e6, item.Digest)
			}
			table.Flush()
			fmt.Fprintf(w, "\nFormat %d: %s.\n", found.Format, summary(found))
			if found.Verified {
				fmt.Fprintln(w, "Every byte is as it was built.")
			}
		})
	}
	return command
}

func (a *app) pushCommand() *cobra.Command {
	var to runtime.Destination
	command := &cobra.Command{
		Use:   "push FILE",
		Short: "Copy a bundle's images to the cluster's registry, or to another",
		Long: `Add the images to the local registry on every master, over SSH. It refuses
unless all masters answer. With --to, push them to another registry instead,
with the login from Docker's config and helpers.`,
		Example: `  installer bundle push apps.bundle -f Clusterfile
  installer bundle push site.bundle --to registry.example.com/mirror`,
		Args: arguments("FILE"),
	}
	a.outputFlag(command)
	a.dryRunFlag(command)
	flags := command.Flags()
	flags.StringVar(&to.Address, "to", "", "a `registry`, as HOST[:PORT][/PREFIX]")
	ca := flags.String("ca-file", "", "with --to, a PEM `file` with the registry's CA")
	flags.BoolVar(&to.PlainHTTP, "plain-http", false, "with --to, use no TLS")
	flags.StringSliceVar(&to.Only, "only", nil, "with --to, push only these `images`")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		a.bundle = args[0]
		if !flags.Changed("to") {
			if *ca != "" || to.PlainHTTP || to.Only != nil {
				return usage("--ca-file, --plain-http and --only go with --to")
			}
			return a.change(command, runtime.PushBundle, "Every master of cluster %s has the bundle's images.")
		}
		if *ca != "" {
			if to.CA, err = os.ReadFile(*ca); err != nil {
				return usage("--ca-file: %w", err)
			}
		}
		pushed, err := runtime.PushBundleTo(command.Context(), to, a.options())
		if err != nil {
			return err
		}
		return a.listImages(pushed)
	}
	return command
}

func (a *app) imagesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "images",
		Short:   "List every image that the Clusterfile needs",
		Example: "  installer images -f Clusterfile",
		Args:    arguments(),
		RunE: func(command *cobra.Command, _ []string) error {
			file, err := a.load()
			if err != nil {
				return err
			}
			refs, err := runtime.Images(command.Context(), file, a.options())
			if err != nil {
				return err
			}
			return a.listImages(refs)
		},
	}
	a.outputFlag(command)
	a.bundleFlag(command)
	return command
}

func (a *app) listImages(refs []string) error {
	return result(a, refs, func(w io.Writer) { fmt.Fprintln(w, strings.Join(refs, "\n")) })
}
