package observe

import (
	"github.com/installer/installer/runtime/internal/firewall"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// noteFirewall reads the words after "firewall" on a line of the probe.
func noteFirewall(f *snapshot.Firewall, words []string) {
	switch words[0] {
	case "active":
		f.Runs = true
	case "unknown":
		f.Runs, f.Unknown = true, true
	case "sum":
		f.Sum = words[1]
	case "lacks":
		f.Pending = append(f.Pending, "the rule "+words[1]+" is missing")
	case "extra":
		f.Pending = append(f.Pending, "the rule "+words[1]+" is left over")
	case "noted":
		if rule, ok := firewall.Parse(words[1]); ok {
			f.Noted = append(f.Noted, rule)
		}
	}
}
