package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestTheReferenceOfCommandsIsCurrent(t *testing.T) {
	index, sections := header("Command", "Job"), ""
	for _, command := range listed(newRoot()) {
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

func commandSection(name string, command *cobra.Command) string {
	examples := strings.ReplaceAll("\n"+command.Example, "\n  ", "\n")
	section := fmt.Sprintf("### %s\n\n%s\n\n```sh%s\n```\n\n", name, about(command), examples)
	if flags := command.LocalFlags(); flags.HasAvailableFlags() {
		section += flagTable(flags) + "\n"
	}
	return section
}

func flagTable(flags *pflag.FlagSet) string {
	table := header("Flag", "Default", "Effect")
	for _, f := range describeFlags(flags) {
		table += row(code(f.name), code(f.initial), f.effect)
	}
	return table
}
