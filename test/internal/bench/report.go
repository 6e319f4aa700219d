package bench

import (
	"fmt"
	"slices"
	"strings"
)

// series is the runs of one side of one measure, from one session.
type series []Sample

// latest lets a measure, or one side of it, be taken again without the rest.
func latest(samples []Sample, name string, side Side) (s series) {
	for _, sample := range samples {
		if sample.Series != name || sample.Side != side {
			continue
		}
		if len(s) > 0 && !s[0].Session.Equal(sample.Session) {
			s = nil
		}
		s = append(s, sample)
	}
	return s
}

// quantity is something that a sample tells.
type quantity struct {
	format string
	of     func(Sample) float64
}

var (
	seconds     = quantity{"%.2f s", func(s Sample) float64 { return s.Seconds }}
	memory      = quantity{"%.0f MB", func(s Sample) float64 { return float64(s.PeakBytes) / 1e6 }}
	sent        = quantity{"%.1f MB", func(s Sample) float64 { return float64(s.OperatorBytes) / 1e6 }}
	connections = quantity{"%g", func(s Sample) float64 { return float64(s.Connections) }}
	commands    = quantity{"%g", func(s Sample) float64 { return float64(s.WorkerCommands) }}
)

func (s series) sorted(q quantity) (values []float64) {
	for _, sample := range s {
		values = append(values, q.of(sample))
	}
	slices.Sort(values)
	return values
}

func (s series) median(q quantity) float64 {
	values := s.sorted(q)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (s series) show(q quantity) string { return fmt.Sprintf(q.format, s.median(q)) }

// finding is a row's figure. Its zero value stands for a row that lacks samples.
type finding struct {
	size, figure string
	met          bool
}

type judge func([]Sample) finding

func absolute(name string, q quantity, meets func(float64) bool) judge {
	return func(samples []Sample) finding {
		ours := latest(samples, name, Ours)
		if len(ours) == 0 {
			return finding{}
		}
		return finding{ours[0].Size, ours.show(q), meets(ours.median(q))}
	}
}

func under(limit float64) func(float64) bool  { return func(v float64) bool { return v < limit } }
func atMost(limit float64) func(float64) bool { return func(v float64) bool { return v <= limit } }

func relative(name string, q quantity, rival Side, limit float64) judge {
	return func(samples []Sample) finding {
		ours, theirs := latest(samples, name, Ours), latest(samples, name, rival)
		if len(ours) == 0 || len(theirs) == 0 || ours[0].Size != theirs[0].Size || ours[0].Machine != theirs[0].Machine {
			return finding{}
		}
		ratio := ours.median(q) / theirs.median(q)
		return finding{ours[0].Size, fmt.Sprintf("%.3f: %s against %s", ratio, ours.show(q), theirs.show(q)), ratio <= limit}
	}
}

func linear(name string, q quantity) judge {
	return func(samples []Sample) finding {
		small, large := latest(samples, name+few, Ours), latest(samples, name, Ours)
		if len(small) == 0 || len(large) == 0 || small[0].Machine != large[0].Machine {
			return finding{}
		}
		growth := large.median(q) / small.median(q)
		return finding{
			fmt.Sprintf("%d to %d hosts", small[0].Hosts, large[0].Hosts), fmt.Sprintf("%.1f times: %s to %s", growth, small.show(q), large.show(q)),
			growth <= float64(large[0].Hosts)/float64(small[0].Hosts),
		}
	}
}

func eachFurtherHost(limit float64) judge {
	return func(samples []Sample) finding {
		all, one := latest(samples, "bytes", Ours), latest(samples, "one-copy", Ours)
		if len(all) == 0 || len(one) == 0 || all[0].Hosts <= one[0].Hosts {
			return finding{}
		}
		each := (all.median(sent) - one.median(sent)) / float64(all[0].Hosts-one[0].Hosts)
		return finding{all[0].Size, fmt.Sprintf("%.1f MB each: %s in all, against %s for one master", each, all.show(sent), one.show(sent)), each <= limit}
	}
}

func largeCluster(samples []Sample) finding {
	ours := latest(samples, "large", Ours)
	if len(ours) == 0 {
		return finding{}
	}
	var masters, workers int
	_, err := fmt.Sscanf(ours[0].Size, "%d+%d", &masters, &workers)
	return finding{ours[0].Size, ours.show(seconds) + ", with " + ours.show(memory), err == nil && workers >= 15}
}

type row struct {
	measure, target string
	judge           judge
}

func rows() []row {
	onVPN := fmt.Sprintf(" at %d Mbit/s and %d ms", vpn.rate, vpn.roundTrip.Milliseconds())
	all := []row{
		{"install from bare hosts", "at most 0.6 of the baseline", relative("install", seconds, Baseline, 0.6)},
		{"install with artifacts on the hosts", "at most 0.45 of the baseline", relative("staged", seconds, Baseline, 0.45)},
		{"install from bare hosts" + onVPN, "at most 0.35 of the baseline", relative("install-vpn", seconds, Baseline, 0.35)},
		{"a worker joins" + onVPN, "at most 0.3 of `kubeadm join` with its uploads", relative("join", seconds, Baseline, 0.3)},
		{fmt.Sprintf("`copy` of %d MiB%s", fanOutMiB, onVPN), "at most 0.1 of parallel `scp`", relative("fanout", seconds, Baseline, 0.1)},
		{"bytes from the operator", "one copy, and at most 5 MB for each further host", eachFurtherHost(5)},
		{"`apply` with nothing to do", "no slower than `" + previousCommit + "`", relative("noop", seconds, Previous, 1)},
		{"the same with 50 ms of delay", "under 3 s", absolute("noop-delayed", seconds, under(3))},
		{"SSH connections per host", "1", absolute("install", connections, atMost(1))},
		{"commands per fresh worker", "at most 12", absolute("install", commands, atMost(12))},
		{"one upload with 50 ms of delay", "at most the time of `scp`", relative("upload", seconds, Baseline, 1)},
	}
	for _, name := range []string{"check", "exec"} {
		all = append(all,
			row{"`" + name + "`", "at most the time of parallel OpenSSH", relative(name, seconds, Baseline, 1)},
			row{"`" + name + "`", "at most 0.2 of Ansible's `raw`", relative(name, seconds, Ansible, 0.2)})
	}
	all = append(all, row{"peak memory of `copy`, with `ulimit -n 1024`", "under 300 MB", absolute("copy", memory, under(300))})
	for _, name := range []string{"check", "exec", "copy", "validate"} {
		all = append(all,
			row{"time of `" + name + "`", "no worse than linear", linear(name, seconds)},
			row{"memory of `" + name + "`", "no worse than linear", linear(name, memory)})
	}
	return append(all, row{"one large cluster", "at least 15 workers", largeCluster})
}

// Report gives Markdown: the table of targets, then the runs behind it, and what they ran on.
func Report(samples []Sample) string {
	var text strings.Builder
	text.WriteString("| Measure | Size | Target | Measured | Result |\n|---|---|---|---|---|\n")
	for _, r := range rows() {
		f, result := r.judge(samples), "missed"
		if f.met {
			result = "met"
		} else if f.figure == "" {
			result = "not measured"
		}
		fmt.Fprintf(&text, "| %s | %s | %s | %s | %s |\n", r.measure, f.size, r.target, f.figure, result)
	}
	text.WriteString("\n| Series | Side | Size | Seconds, each run | From the operator | Session (UTC) |\n|---|---|---|---|---|---|\n")
	var shown, remarks []string
	for _, sample := range samples {
		key := sample.Series + " | " + string(sample.Side)
		if slices.Contains(shown, key) {
			continue
		}
		shown = append(shown, key)
		runs := latest(samples, sample.Series, sample.Side)
		var times []string
		for _, run := range runs {
			times, remarks = append(times, fmt.Sprintf("%.2f", run.Seconds)), append(remarks, "Hardware: "+run.Machine)
			if run.Side == Ours {
				remarks = append(remarks, "Measured: "+run.Installer)
			}
			if run.Note != "" {
				remarks = append(remarks, "Note on "+run.Series+": "+run.Note)
			}
		}
		fmt.Fprintf(&text, "| %s | %s | %s | %s | %s |\n", key, runs[0].Size, strings.Join(times, ", "), runs.show(sent), runs[0].Session.Format("2006-01-02 15:04"))
	}
	text.WriteString("\n")
	slices.Sort(remarks)
	for _, remark := range slices.Compact(remarks) {
		text.WriteString("- " + remark + "\n")
	}
	return text.String()
}
