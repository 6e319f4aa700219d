package main

import (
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
		RunE: func(man *cobra.Command, args []string) error {
			man.Root().DisableAutoGenTag = true
			return doc.GenManTree(man.Root(), &doc.GenManHeader{Source: "installer"}, args[0])
		},
	}
}
