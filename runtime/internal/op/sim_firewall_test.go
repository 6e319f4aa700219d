package op_test

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/firewall"
	"github.com/installer/installer/runtime/internal/lists"
)

const (
	firewallScript = "/etc/installer/firewall.sh"
	firewallWanted = "/etc/installer/firewall.wanted"
)

// simFirewall is a host's firewalld or ufw. Its lists are replaced and never changed, so that a copy of the host may share them.
type simFirewall struct {
	Runs bool
	// Rules are in force, and Noted are the installer's.
	Rules, Noted []string
}

func without(all, others []string) []string {
	return lists.Filter(all, func(item string) bool { return !slices.Contains(others, item) })
}

func (f simFirewall) admits(port firewall.Port, ip netip.Addr) bool {
	return !f.Runs || slices.ContainsFunc(f.Rules, func(text string) bool {
		rule, _ := firewall.Parse(text)
		return rule.Covers(firewall.Rule{Port: port, Source: netip.PrefixFrom(ip, ip.BitLen())})
	})
}

// pending gives what firewall.sh would add and drop.
func (m *machine) pending() (lacks, extra []string) {
	var wanted, kept []string
	for _, word := range strings.Fields(m.Files[firewallWanted]) {
		if rule, keeps := strings.CutPrefix(word, "keep="); keeps {
			kept = append(kept, rule)
		} else if !strings.HasPrefix(word, "interface=") {
			wanted = append(wanted, word)
		}
	}
	return without(wanted, m.Firewall.Rules), without(m.Firewall.Noted, append(wanted, kept...))
}

func (m *machine) probeFirewall(say func(...string)) {
	if m.has(firewallWanted) {
		say("firewall sum", checksum.Of([]byte(m.Files[firewallScript]+m.Files[firewallWanted])))
	}
	if !m.Firewall.Runs {
		return
	}
	say("firewall active ufw")
	lines := map[string][]string{"noted": m.Firewall.Noted}
	if m.has(firewallWanted) {
		lines["lacks"], lines["extra"] = m.pending()
	}
	for kind, rules := range lines {
		for _, rule := range rules {
			say("firewall", kind, rule)
		}
	}
}

func (c call) openFirewall() effects {
	f := &c.m.Firewall
	if !f.Runs {
		return c.receive()
	}
	return append(c.receive(),
		func() { lacks, _ := c.m.pending(); f.Noted = lists.Union(f.Noted, lacks) },
		func() { lacks, _ := c.m.pending(); f.Rules = lists.Union(f.Rules, lacks) },
		c.dropRules,
		func() { _, extra := c.m.pending(); f.Noted = without(f.Noted, extra) },
	)
}

// dropRules must ask before it shuts anyone out, and never shut out a host that is in the cluster.
func (c call) dropRules() {
	before := c.m.Firewall
	_, extra := c.m.pending()
	c.m.Firewall.Rules = without(before.Rules, extra)
	for _, name := range allNames {
		other := c.r.host(name)
		for _, port := range []firewall.Port{"10250/tcp", "2380/tcp"} {
			loses := before.admits(port, other.IP) && !c.m.Firewall.admits(port, other.IP)
			_, registered := c.r.Nodes[name]
			c.never(loses && stepIn(c.ctx).Disrupts == "", "the operator is not asked")
			c.never(loses && registered && (port == "10250/tcp" || name[0] == 'm'), name+" is shut out of "+string(port))
		}
	}
}

func (c call) closeFirewall() effects {
	f := &c.m.Firewall
	if len(f.Noted) == 0 {
		return nil
	}
	return effects{func() { f.Rules, f.Noted = without(f.Rules, f.Noted), nil }}
}

// needsFirewalls holds a host that starts against the firewalls of those that run and stay, and its own.
func (r *run) needsFirewalls(ctx context.Context, m *machine) {
	for _, name := range allNames {
		other := r.host(name)
		if other.Off || other.Deaf || other.Locked || r.leftAside == id(name) || !other.runs("kubelet") || slices.Contains(r.plan.Removes, id(name)) && other.Member == 0 {
			continue
		}
		port := firewall.Port("8472/udp")
		if name[0] == 'm' && m.Hostname[0] == 'm' && r.External == nil {
			port = "2380/tcp"
		}
		r.never(ctx, !other.Firewall.admits(port, m.IP) || !m.Firewall.admits(port, other.IP), fmt.Sprintf("%s is closed between it and %s", port, name))
	}
}
