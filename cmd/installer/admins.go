package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/installer/installer/runtime"
)

func listAdmins(a *app, command *cobra.Command) error {
	file, err := a.load()
	if err != nil {
		return err
	}
	admins, err := runtime.Admins(command.Context(), file, a.options())
	if err != nil {
		return err
	}
	return result(a, map[string][]runtime.Admin{"admins": admins}, func(w io.Writer) { printAdmins(w, admins, time.Now()) })
}

func printAdmins(w io.Writer, admins []runtime.Admin, now time.Time) {
	const minutes = "2006-01-02 15:04"
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tISSUED (UTC)\tEXPIRES\tSTATE")
	for _, admin := range admins {
		state := "valid"
		if !admin.Works && now.Before(admin.Expires) {
			state = "old CA"
		} else if !admin.Works {
			state = "expired"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", admin.Name, admin.Issued.UTC().Format(minutes), admin.Expires.UTC().Format(minutes), state)
	}
	table.Flush()
	fmt.Fprintln(w, "\nLimited kubeconfigs, and those of the user kubernetes-admin, are not listed and cannot be revoked.")
}

func revokeAdmins(a *app, command *cobra.Command, names []string) error {
	if len(names) == 0 {
		return usage("--revoke takes a name; see: installer kubeconfig --list")
	}
	file, err := a.load()
	if err != nil {
		return err
	}
	o, err := a.changing(file, command)
	if err != nil {
		return err
	}
	done, err := runtime.RevokeAdmins(command.Context(), file, names, o)
	return a.report(done, err, "Revoked "+strings.Join(names, ", ")+".")
}
