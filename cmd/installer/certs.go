package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/spf13/cobra"

	"github.com/installer/installer/runtime"
)

const (
	day = 24 * time.Hour
	// maxWarnDays is a century, well within what a time.Duration holds.
	maxWarnDays = 36500
	// pathWidth leaves the rest of 80 columns to a certificate's expiry and state.
	pathWidth = 50
)

func (a *app) certsCommand() *cobra.Command {
	command := parent(&cobra.Command{
		Use:     "certs",
		Short:   "Check and renew the cluster's certificates",
		Example: "  installer certs check",
	})
	command.AddCommand(a.certsCheckCommand(), a.renewCommand())
	return command
}

func (a *app) certsCheckCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check",
		Short: "List every certificate on every host, with its expiry",
		Long: `List every certificate and kubeconfig on every host. It exits 1 if one expires
within --warn-days, or a host cannot be read. It needs only SSH, so it also
works once certificates have expired.`,
		Example: "  installer certs check --warn-days 60",
		Args:    arguments(),
	}
	a.outputFlag(command)
	days := command.Flags().Int("warn-days", 30, "fail if one expires within this many `days`")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *days < 0 || *days > maxWarnDays {
			return usage("--warn-days must be from 0 to %d", maxWarnDays)
		}
		file, err := a.load()
		if err != nil {
			return err
		}
		report, err := runtime.CheckCertificates(command.Context(), file, time.Duration(*days)*day, a.options())
		if err != nil {
			return err
		}
		if err = result(a, report, func(w io.Writer) { printCertificates(w, report, *days, time.Now()) }); err == nil && !report.OK {
			blameCertificates(&a.document, report)
			return exit{code: exitFailed}
		}
		return err
	}
	return command
}

func blameCertificates(d *document, r *runtime.CertificateReport) {
	for _, h := range r.Hosts {
		for _, c := range h.Certificates {
			p := runtime.Problem{Kind: "certificate", Host: h.Address, Node: h.Name, Message: c.Path + " is " + c.State, Remedy: "have its issuer replace it"}
			switch {
			case c.State == "ok":
				continue
			case c.State == "early":
				p.Message, p.Remedy = c.Path+" is not valid yet", "check the clocks"
			case c.Kind == "ca":
				p.Remedy = "replace it with: installer rotate ca"
			case c.Renewable:
				p.Remedy = "run: installer certs renew"
			}
			d.problems = append(d.problems, p)
		}
	}
	d.blame("access", r.Problems...)
}

func printCertificates(w io.Writer, r *runtime.CertificateReport, days int, now time.Time) {
	row := func(first, expires, left, state string) {
		first = strings.NewReplacer("\t", " ", "\n", " ").Replace(first)
		if over := runewidth.StringWidth(first) - pathWidth; over > 0 {
			first = runewidth.TruncateLeft(first, over+3, "...")
		}
		fmt.Fprintf(w, "%s  %-10s  %6s  %s\n", runewidth.FillRight(first, pathWidth), expires, left, state)
	}
	var all, early, renewable, cas, others int
	for _, h := range r.Hosts {
		if len(h.Certificates) == 0 {
			continue
		}
		row(strings.TrimSpace(h.Name+" ("+h.Address+")"), "EXPIRES", "LEFT", "STATE")
		for _, c := range h.Certificates {
			row(c.Path, c.Expires.Format(time.DateOnly), timeLeft(c.Expires.Sub(now)), c.State)
			all++
			switch {
			case c.State == "ok":
			case c.State == "early":
				early++
			case c.Kind == "ca":
				cas++
			case c.Renewable:
				renewable++
			default:
				others++
			}
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintf(w, "Read %s. Expired, or expiring within %s: %d.\n", count(all, "certificate"), count(days, "day"), renewable+cas+others)
	for _, advice := range []struct {
		count int
		text  string
	}{
		{renewable, "to renew with: installer certs renew"},
		{cas, "of a CA, which nothing outlasts; replace it with:\n  installer rotate ca"},
		{others, "from elsewhere, for the issuer to replace"},
		{early, "not valid yet; check the clocks"},
	} {
		if advice.count > 0 {
			fmt.Fprintf(w, "- %s %s\n", count(advice.count, "certificate"), advice.text)
		}
	}
	printList(w, "Problems", r.Problems)
}

func timeLeft(left time.Duration) string {
	switch {
	case left < 0:
		return "-"
	case left < 2*time.Hour:
		return fmt.Sprintf("%dm", left/time.Minute)
	case left < 2*day:
		return fmt.Sprintf("%dh", left/time.Hour)
	case left > maxWarnDays*day:
		return ">100y"
	}
	return fmt.Sprintf("%dd", left/day)
}
