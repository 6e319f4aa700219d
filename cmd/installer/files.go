package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

func (a *app) initCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "init",
		Short: "Write a short, commented Clusterfile",
		Long: `Write a short, commented Clusterfile. It never replaces one, and touches no
host. A host may also be written as user@name:port or [v6]:port. The pod subnet
gets room for twice the hosts.`,
		Example: "  installer init --masters 192.0.2.11-192.0.2.13 --nodes 192.0.2.21 --user ops",
		Args:    arguments(),
	}
	lists, login := hostFlags(command), loginFlags(command)
	name := command.Flags().String("name", "kubernetes", "the cluster's `name`")
	release := command.Flags().String("kubernetes", clusterfile.DefaultVersion().String(), "the Kubernetes `version`")
	a.dryRunFlag(command)
	require(command, "masters")
	command.RunE = func(*cobra.Command, []string) error {
		hosts, err := lists.parse()
		if err != nil {
			return err
		}
		ssh, err := login.settings()
		if err != nil {
			return err
		}
		version, err := clusterfile.ParseVersion(*release)
		if err != nil {
			return usage("--kubernetes: %w", err)
		}
		text, err := clusterfile.Starter(*name, version, hosts.Masters, hosts.Nodes, ssh)
		if err != nil {
			return exit{exitUsage, byFlag(err)}
		}
		written, err := a.parse(text)
		if err != nil {
			return err
		}
		a.warn(written.Warnings...)
		return a.create(a.path, text, fmt.Sprintf("Read it through, then run:\n  installer check -f %[1]s\n  installer apply -f %[1]s", typed(a.path)))
	}
	return command
}

// byFlag names the faults of a file that was never written after the flags that caused them.
func byFlag(err error) error {
	flags := map[string]string{"metadata.name": "--name", "spec.ssh.user": "--user", "spec.ssh.password.env": "--password-env"}
	faults, _ := errors.AsType[clusterfile.Faults](err)
	for i, fault := range faults {
		faults[i].Field = cmp.Or(flags[fault.Field], fault.Field)
	}
	return err
}

// typed gives a path as one would type it into a shell.
func typed(path string) string {
	if !strings.ContainsAny(path, " \t\n'\"\\$`*?;&|<>(){}[]#~!") {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}

// create writes a new file, or prints it for "-" and --dry-run. It never replaces one.
func (a *app) create(path string, text []byte, next string) error {
	if path == "-" || a.dryRun {
		_, err := a.stdout.Write(text)
		return err
	}
	if old, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) && !bytes.Equal(old, text) {
		return exit{exitRefused, fmt.Errorf("%s exists\n  move it away, or name another file", path)}
	}
	if err := clusterfile.WriteFile(path, text); err != nil {
		return err
	}
	_, err := fmt.Fprintf(a.stdout, "Wrote %s.\n%s\n", path, next)
	return err
}

func (a *app) validateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "validate",
		Short: "Check the file, without a network",
		Long:  "Report every fault in the file. With -o json, print the effective cluster,\nwith its secrets masked. The files that it names are left for check to open.",
		Example: `  installer validate -f Clusterfile
  installer validate -o json`,
		Args: arguments(),
		RunE: func(*cobra.Command, []string) error {
			file, err := a.load()
			if err != nil {
				return err
			}
			return result(a, file, func(w io.Writer) {
				fmt.Fprintf(w, "Cluster %s is valid: Kubernetes %s, %s, %s.\n",
					file.Metadata.Name, file.Spec.Kubernetes, count(len(file.Spec.Masters), "master"), count(len(file.Spec.Nodes), "node"))
			})
		},
	}
	a.outputFlag(command)
	return command
}

func (a *app) renderCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "render --out DIR",
		Short:   "Write the files that each host would get, touching no host",
		Long:    "Write a folder for each host. Placeholders stand for secrets, and for what\nonly the host can tell, such as its name. It removes nothing that the folder\nalready has.",
		Example: "  installer render --out rendered",
		Args:    arguments(),
	}
	out := command.Flags().String("out", "", "the `folder` to write into")
	require(command, "out")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := refuseBlank(command, "out"); err != nil {
			return err
		}
		file, err := a.load()
		if err != nil {
			return err
		}
		files, err := interruptible(a.ctx, func() ([]runtime.File, error) { return runtime.Render(file) })
		if err != nil {
			return err
		}
		for _, f := range files {
			path := filepath.Join(*out, filepath.FromSlash(f.Path))
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				return err
			}
			if err := os.WriteFile(path, f.Data, f.Mode); err != nil {
				return err
			}
		}
		_, err = fmt.Fprintf(a.stdout, "Wrote %s into %s.\n", count(len(files), "file"), *out)
		return err
	}
	return command
}

func (a *app) convertCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "convert",
		Short:   "Print a sealer or sealos Clusterfile as a native one",
		Example: "  installer convert -f Clusterfile.sealos > Clusterfile",
		Args:    arguments(),
		RunE: func(*cobra.Command, []string) error {
			source, err := interruptible(a.ctx, a.source)
			if err != nil {
				return err
			}
			name, dir, err := a.origin()
			if err != nil {
				return err
			}
			type conversion struct {
				native   []byte
				warnings []string
			}
			done, err := interruptible(a.ctx, func() (c conversion, err error) {
				c.native, c.warnings, err = clusterfile.Convert(bytes.NewReader(source), name, dir)
				return c, err
			})
			a.warn(done.warnings...)
			if err == nil {
				_, err = a.stdout.Write(done.native)
			}
			return err
		},
	}
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the Clusterfile's JSON Schema, for editors",
		Example: "  installer schema > clusterfile.schema.json",
		Args:    arguments(),
		RunE: func(*cobra.Command, []string) error {
			_, err := a.stdout.Write(clusterfile.Schema())
			return err
		},
	}
}
