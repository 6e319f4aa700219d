package main

import (
	"cmp"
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
