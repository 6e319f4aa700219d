package main

import (
	"github.com/spf13/cobra"

	"github.com/installer/installer/test/internal/lab"
)

func superviseCommand(site lab.Site) *cobra.Command {
	return &cobra.Command{
		Use: "supervise HOST", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return site.Supervise(cmd.Context(), args[0]) },
	}
}
