package main

import (
	"github.com/spf13/cobra"

	"github.com/installer/installer/runtime"
)

func (a *app) renewCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "renew",
		Short: "Renew every host's certificates",
		Long: `Issue new certificates and kubeconfigs to every host, under the same CAs and
with the file's certificates.lifetime. The API keeps serving. It also revives a
cluster whose certificates have expired.`,
		Example: "  installer certs renew --yes",
		Args:    arguments(),
		RunE: func(command *cobra.Command, _ []string) error {
			return a.change(command, runtime.RenewCertificates, "Cluster %s has new certificates.")
		},
	}
	a.changeFlags(command)
	return command
}
