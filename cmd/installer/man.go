package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// manCommand is for packaging, so it is not listed.
func manCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "man FOLDER",
		Short:   "Write a man page for each command into a folder that exists",
		Example: "  installer man ~/.local/share/man/man1",
		Hidden:  true,
		Args:    arguments("FOLDER"),
		RunE: func(man *cobra.Command, args []string) error {
			for _, command := range listed(man.Root()) {
				if err := os.WriteFile(filepath.Join(args[0], manName(command)+".1"), []byte(manPage(command)), 0o644); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// tree gives a command and all below it, parents first.
func tree(command *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{command}
	for _, below := range command.Commands() {
		all = append(all, tree(below)...)
	}
	return all
}

// listed leaves help and the hidden commands out of the tree.
func listed(command *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(tree(command), func(c *cobra.Command) bool { return !c.IsAvailableCommand() })
}

func manName(command *cobra.Command) string {
	return strings.ReplaceAll(command.CommandPath(), " ", "-")
}

// manPage writes roff itself, since cobra's pages run each flag into its text and break names with hyphens.
func manPage(command *cobra.Command) string {
	var page strings.Builder
	section := func(title, body string) {
		if body != "" {
			fmt.Fprintf(&page, ".SH %s\n%s", title, body)
		}
	}
	fmt.Fprintf(&page, ".TH %s 1 \"\" installer\n.nh\n.ad l\n", strings.ToUpper(manName(command)))
	section("NAME", roff(manName(command)+" - "+command.Short))
	synopsis, below := command.UseLine(), ""
	for _, c := range listed(command)[1:] {
		synopsis = command.CommandPath() + " COMMAND [flags]"
		below += manEntry(manName(c)+"(1)", c.Short)
	}
	section("SYNOPSIS", roff(synopsis))
	section("DESCRIPTION", strings.ReplaceAll(roff(about(command)), "\n\n", "\n.PP\n"))
	section("COMMANDS", below)
	var options string
	for _, f := range describeFlags(command.LocalFlags()) {
		if f.initial != "" {
			f.effect += " (default " + f.initial + ")"
		}
		options += manEntry(f.name, f.effect)
	}
	section("OPTIONS", options)
	// Without the indent of a section, whatever fits 80 columns in the help fits here too.
	section("EXAMPLES", ".in 0\n.nf\n"+roff(command.Example)+".fi\n")
	if command.HasParent() {
		section("SEE ALSO", roff("installer(1), for the flags of every command"))
	}
	return page.String()
}

func manEntry(term, text string) string { return ".TP\n.B " + roff(term) + roff(text) }

// roff keeps text from being read as requests or typeset, so that what is copied from the page works in a shell.
func roff(text string) string {
	return strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "~", `\(ti`, "\n.", "\n\\&.").Replace(text) + "\n"
}

func about(command *cobra.Command) string {
	text := cmp.Or(command.Long, command.Short+".")
	if len(command.Aliases) > 0 {
		text += "\n\nIts other names are " + strings.Join(command.Aliases, " and ") + "."
	}
	return text
}

type flagText struct{ name, initial, effect string }

func describeFlags(flags *pflag.FlagSet) (texts []flagText) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden || f.Name == "help" {
			return
		}
		value, effect := pflag.UnquoteUsage(f)
		text := flagText{strings.TrimSpace("--" + f.Name + " " + strings.ToUpper(value)), strings.Trim(f.DefValue, "[]"), effect}
		if f.Shorthand != "" {
			text.name = "-" + f.Shorthand + ", " + text.name
		}
		if text.initial == "false" || text.initial == "0" {
			text.initial = ""
		}
		texts = append(texts, text)
	})
	return texts
}
