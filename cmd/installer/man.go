package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// manCommand is for packaging, so it is not listed.
func manCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "man FOLDER",
		Short:   "Write a man page for each command into a folder that exists",
		Example: "  installer man ~/.local/share/man/man1",
		Hidden:  true,
		Args:    arguments("FOLDER"),
		RunE: func(command *cobra.Command, args []string) error {
			root := command.Root()
			root.DisableAutoGenTag = true
			if err := doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "installer", Manual: "User Commands"}, args[0]); err != nil {
				return fmt.Errorf("%w\n  name a folder that exists, and that you can write to", err)
			}
			return nil
		},
	}
}
