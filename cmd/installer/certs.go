package main

import "github.com/spf13/cobra"

func (a *app) certsCommand() *cobra.Command {
	command := &cobra.Command{Use: "certs"}
	command.AddCommand(a.renewCommand())
	return command
}
