package main

import (
	"strings"

	"github.com/spf13/cobra"
)

// addHelp fits help to 80 columns, and brings the commands that cobra adds by itself into line with ours.
func addHelp(root *cobra.Command) {
	root.SetUsageTemplate(strings.NewReplacer(
		".FlagUsages ", ".FlagUsagesWrapped 80 ",
		"{{if .Runnable}}", "{{if not .HasAvailableSubCommands}}",
		"for more information about a command.", "for a command's flags.",
	).Replace(root.UsageTemplate()))
	root.SetHelpCommand(helpCommand())
	root.InitDefaultHelpCmd()
	root.AddCommand(completionCommand(), manCommand())
}

func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "help [COMMAND]",
		Short:   "Show a command's flags and examples",
		Example: "  installer help certs renew",
		ValidArgsFunction: func(help *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			if under, rest, err := help.Root().Find(args); err == nil && len(rest) == 0 {
				for _, command := range under.Commands() {
					if command.IsAvailableCommand() {
						names = append(names, command.Name())
					}
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(help *cobra.Command, args []string) error {
			command, rest, err := help.Root().Find(args)
			if err != nil || len(rest) > 0 {
				return misuse(command, unknownCommand(command, strings.Join(rest, " ")))
			}
			command.InitDefaultHelpFlag()
			return command.Help()
		},
	}
}

func completionCommand() *cobra.Command {
	shells := []string{"bash", "zsh", "fish", "powershell"}
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print the script that completes commands in a shell",
		Long: `Print the script for bash, zsh, fish or powershell. The packages already have
those of the first three. bash needs the package bash-completion, and zsh needs
compinit to have run.`,
		Example: `  source <(installer completion bash)
  installer completion zsh > "${fpath[1]}/_installer"
  installer completion fish > ~/.config/fish/completions/installer.fish`,
		Args:      arguments("SHELL"),
		ValidArgs: shells,
		RunE: func(command *cobra.Command, args []string) error {
			switch root, out := command.Root(), command.OutOrStdout(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(out)
			}
			return usage("there is no script for %q\n  name one of: %s", args[0], strings.Join(shells, ", "))
		},
	}
}
