package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

func (a *app) checkCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "check",
		Short:   "List every problem on every host, changing nothing",
		Long:    "Run the preflight checks that apply and join run first. It exits 1 if any\nfails. spec.preflight.ignore skips a check by the name in brackets, except\naccess and inputs.",
		Example: "  installer check -f Clusterfile",
		Args:    arguments(),
		RunE: func(command *cobra.Command, _ []string) error {
			file, err := a.load()
			if err != nil {
				return err
			}
			findings, err := runtime.Check(command.Context(), file, a.options())
			if err != nil {
				return err
			}
			failed := len(slices.DeleteFunc(slices.Clone(findings), func(f runtime.Finding) bool { return !f.Fails() }))
			err = result(a, map[string][]runtime.Finding{"findings": findings}, func(w io.Writer) {
				for _, f := range findings {
					fmt.Fprintf(w, "%s: %s\n", f.Severity, f)
				}
				fmt.Fprintf(w, "Checked %s: %s, %d to look at.\n",
					count(len(file.Spec.Masters)+len(file.Spec.Nodes), "host"), count(failed, "failure"), len(findings)-failed)
			})
			if err == nil && failed > 0 {
				blameFindings(&a.document, findings)
				return exit{code: exitFailed}
			}
			return err
		},
	}
	a.outputFlag(command)
	a.bundleFlag(command)
	return command
}

func blameFindings(d *document, findings []runtime.Finding) {
	for _, f := range findings {
		if !f.Fails() {
			continue
		}
		// A finding names its host as people read it.
		p := runtime.Problems(errors.New(f.Host+": fails"), d.hosts...)[0]
		p.Kind, p.Message, p.Remedy = f.Check, f.Message, f.Remedy
		d.problems = append(d.problems, p)
	}
}

const generalRemedy = "repair what can be repaired with installer apply, or look for the cause with installer logs"

func blameStatus(d *document, r *runtime.Report) {
	d.blame("health", r.Problems...)
	for i, p := range d.problems {
		remedy := generalRemedy
		if slices.ContainsFunc(r.Hosts, func(h runtime.HostReport) bool {
			return h.State == "unreachable" && (h.Address == p.Host || r.ID == "")
		}) {
			d.problems[i].Kind, remedy = "access", "bring SSH to it back"
		}
		d.problems[i].Remedy = cmp.Or(p.Remedy, remedy)
	}
}

func hasMetrics(command *cobra.Command) bool { return command.CommandPath() == "installer status" }

func (a *app) statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "status",
		Short:   "Show hosts, etcd, the VIP, certificates and drift",
		Long:    "Show the cluster's state, however degraded. It exits 1 unless all is healthy.\nWith -o prometheus it prints metrics, also if it reaches no host.",
		Example: "  installer status -o json\n  installer status -o prometheus",
		Args:    arguments(),
		RunE: func(command *cobra.Command, _ []string) error {
			file, err := a.load()
			if err != nil {
				return err
			}
			report, err := runtime.Status(command.Context(), file, a.options())
			if err != nil {
				return err
			}
			if a.output == formatPrometheus {
				a.document.body = metricsOf(report.Name, report)
			} else {
				err = result(a, report, func(w io.Writer) { printStatus(w, report) })
			}
			if err == nil && !report.Healthy {
				blameStatus(&a.document, report)
				return exit{code: exitFailed}
			}
			return err
		},
	}
	a.outputFlag(command)
	command.Flags().Lookup("output").Usage = "the result's `format`: text, json or prometheus"
	return command
}

func printStatus(w io.Writer, r *runtime.Report) {
	health := "healthy"
	if !r.Healthy {
		health = "degraded"
	}
	fmt.Fprintf(w, "Cluster %s, Kubernetes %s: %s\n\n", r.Name, cmp.Or(r.Kubernetes, "unknown"), health)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tADDRESS\tROLE\tSTATE\tVERSION\tCERTS UNTIL\tVIP")
	var unrouted []string
	for _, h := range r.Hosts {
		until, vip := "-", "-"
		if !h.CertificatesExpire.IsZero() {
			until = h.CertificatesExpire.Format(time.DateOnly)
		}
		if h.VIP != nil {
			routed := 0
			for _, b := range h.VIP.Backends {
				if b.Routed {
					routed++
				} else {
					unrouted = append(unrouted, fmt.Sprintf("%s leaves out %s, which is %s", h.Name, b.Address, b.State))
				}
			}
			vip = fmt.Sprintf("%s %d/%d", h.VIP.Mode, routed, len(h.VIP.Backends))
		}
		if h.Cordoned {
			h.State += ",cordoned"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", cmp.Or(h.Name, "-"), h.Address, h.Role, h.State, cmp.Or(h.Version, "-"), until, vip)
	}
	if len(r.Etcd) > 0 {
		fmt.Fprintln(table, "\nETCD\tADDRESS\tROLE\tHEALTHY\tSIZE\tIN USE\tQUOTA")
	}
	for _, m := range r.Etcd {
		role := "voter"
		if m.Leader {
			role = "leader"
		} else if m.Learner {
			role = "learner"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%t\t%s\n", cmp.Or(m.Name, "-"), m.Address, role, m.Healthy, spaceColumns(m))
	}
	if len(r.ExternalEtcd) > 0 {
		fmt.Fprintln(table, "\nEXTERNAL ETCD\tVERSION\tHEALTHY")
	}
	for _, e := range r.ExternalEtcd {
		fmt.Fprintf(table, "%s\t%s\t%t\n", e.URL, cmp.Or(e.Version, "-"), e.Healthy)
	}
	table.Flush()
	if f := r.Floating; f != nil {
		fmt.Fprintf(w, "\nFloating address: %s, claimed by %s\n", f.Address, cmp.Or(f.Holder, "no master"))
	}
	printSnapshots(w, r.Snapshots)
	printRotation(w, r.Rotation)
	printList(w, "VIP", unrouted)
	printList(w, "Drift", r.Drift)
	printList(w, "Warnings", r.Warnings)
	printList(w, "Problems", r.Problems)
	switch {
	case len(r.Problems) > 0:
		fmt.Fprintf(w, "\nNext, %s.\n", generalRemedy)
	case len(r.Drift) > 0:
		fmt.Fprintln(w, "\nTo bring the cluster to the file, run: installer apply")
	}
}

func spaceColumns(m runtime.EtcdMember) string {
	mib := func(bytes int64) string { return fmt.Sprintf("%d MiB", (bytes+1<<19)>>20) }
	switch {
	case m.SizeBytes == 0:
		return "-\t-\t-"
	case m.QuotaBytes == 0:
		return mib(m.SizeBytes) + "\t" + mib(m.InUseBytes) + "\tnone"
	}
	return fmt.Sprintf("%s\t%s\t%d%% of %s", mib(m.SizeBytes), mib(m.InUseBytes), m.SizeBytes*100/m.QuotaBytes, mib(m.QuotaBytes))
}

func printSnapshots(w io.Writer, s runtime.Snapshots) {
	switch {
	case s.Path != "":
		fmt.Fprintf(w, "\nNewest snapshot: %s ago, on %s: %s\n", duration.HumanDuration(time.Duration(s.AgeSeconds)*time.Second), s.Host, s.Path)
	case s.Schedule == string(clusterfile.Never):
		fmt.Fprintln(w, "\nNewest snapshot: the masters take none")
	case s.Schedule != "":
		fmt.Fprintln(w, "\nNewest snapshot: none yet on the masters that answer")
	}
}

func printRotation(w io.Writer, r *runtime.Rotation) {
	if r == nil {
		return
	}
	reached := "every host that answers has reached"
	if len(r.Behind) > 0 {
		reached = strings.Join(r.Behind, ", ") + " must still reach"
	}
	fmt.Fprintf(w, "\nRotation: %s, begun on %s; %s the stage %s\n", r.Keys, r.Began.Format(time.DateOnly), reached, r.Stage)
}

func printList(w io.Writer, title string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(w, "\n%s:\n", title)
	}
	for _, line := range lines {
		fmt.Fprintf(w, "- %s\n", strings.ReplaceAll(line, "\n", "\n  "))
	}
}
