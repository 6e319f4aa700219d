package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestTheReferenceOfCommandsIsCurrent(t *testing.T) {
	index, sections := header("Command", "Job"), ""
	for _, command := range listedCommands() {
		if !command.HasSubCommands() {
			name := strings.TrimPrefix(command.CommandPath(), "installer ")
			index += row(fmt.Sprintf("[`%s`](#%s)", name, anchor(name)), command.Short)
			sections += commandSection(name, command)
		}
	}
	keepCurrent(t, "commands.md", map[string]string{
		"index": index, "global": flagTable(newRoot().PersistentFlags()), "commands": sections,
	})
}

func listedCommands() []*cobra.Command {
	return slices.DeleteFunc(tree(newRoot()), func(c *cobra.Command) bool { return !c.IsAvailableCommand() })
}

func commandSection(name string, command *cobra.Command) string {
	about := cmp.Or(command.Long, command.Short+".")
	if len(command.Aliases) > 0 {
		about += " Its other names are `" + strings.Join(command.Aliases, "` and `") + "`."
	}
	examples := strings.ReplaceAll("\n"+command.Example, "\n  ", "\n")
	section := fmt.Sprintf("### %s\n\n%s\n\n```sh%s\n```\n\n", name, about, examples)
	if flags := command.LocalFlags(); flags.HasAvailableFlags() {
		section += flagTable(flags) + "\n"
	}
	return section
}

func flagTable(flags *pflag.FlagSet) string {
	table := header("Flag", "Default", "Effect")
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		value, effect := pflag.UnquoteUsage(f)
		name, initial := strings.TrimSpace("--"+f.Name+" "+strings.ToUpper(value)), strings.Trim(f.DefValue, "[]")
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		if initial == "false" || initial == "0" {
			initial = ""
		}
		table += row(code(name), code(initial), effect)
	})
	return table
}
