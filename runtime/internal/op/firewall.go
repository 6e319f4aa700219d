package op

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/firewall"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// observeFirewalls adds every member to the snapshot if the installer keeps their firewalls, since each must learn who comes and goes.
func observeFirewalls(ctx context.Context, w Observer, in Input) error {
	if !in.File.Spec.Preflight.OpenFirewall {
		return nil
	}
	members := lists.Filter(cluster.Listed(in.File), func(h *snapshot.Host) bool {
		member, _ := in.Snap.Member(h.ID())
		return cluster.Active(member)
	})
	return w.Hosts(ctx, append(members, cluster.Unlisted(in.File, in.Snap.Record, cluster.Active)...), cluster.NoOthers)
}

// firewalls plans the hosts' firewalls in two moves: open comes before all other work and only adds, narrow comes after it.
type firewalls struct {
	planning
	// roles is worked out once, when the hosts have been chosen. Its key is true for masters.
	roles func() map[bool]firewallRole
}

// firewallRole is what all hosts of one role get.
type firewallRole struct {
	policy firewall.Policy
	// during lets in the hosts that leave too, and after does not.
	during, after []firewall.Rule
	// wide says that the cluster has only the wide rules of an earlier release.
	wide bool
}

func newFirewalls(p planning) firewalls {
	return firewalls{p, sync.OnceValue(func() map[bool]firewallRole {
		removes := lists.Set(p.b.Removes)
		during, after := peersOf(p.c, everyMember), peersOf(p.c, func(id string) bool { return !removes(id) })
		roles, wide := map[bool]firewallRole{}, onlyWideRules(p.c)
		for _, master := range []bool{true, false} {
			policy := render.FirewallPolicy(p.c.Files, master)
			roles[master] = firewallRole{policy, policy.Rules(during), policy.Rules(after), wide}
		}
		return roles
	})}
}

func everyMember(string) bool { return true }

// peersOf gives the members that count, at the addresses that the plan gives them, and the nodes that another tool has joined.
func peersOf(c *cluster.View, counts func(id string) bool) (peers firewall.Peers) {
	ids, names := map[string]bool{}, map[string]bool{}
	for _, h := range c.Wanted {
		peers.Add(h.Master, h.IPs...)
		ids[h.ID], names[h.Name] = true, true
	}
	for _, m := range c.Snap.Record.Active() {
		if counts(m.ID) && !ids[m.ID] && !names[m.Name] {
			peers.Add(m.Role == record.Master, m.NodeIP...)
		}
	}
	if c.Snap.API == nil {
		return peers
	}
	for _, node := range c.Snap.API.Nodes {
		if !names[node.Name] && !c.Recorded(node.Name) {
			runsEtcd := slices.ContainsFunc(c.Snap.Etcd.Voters(), func(ip netip.Addr) bool { return slices.Contains(node.IPs, ip) })
			peers.Add(runsEtcd, node.IPs...)
		}
	}
	return peers
}

func onlyWideRules(c *cluster.View) bool {
	policy := render.FirewallPolicy(c.Files, true)
	anyHas := func(is func(firewall.Rule) bool) bool {
		return slices.ContainsFunc(c.Hosts, func(h *cluster.Host) bool { return h.Active() && slices.ContainsFunc(h.Facts.Firewall.Noted, is) })
	}
	return anyHas(policy.IsWide) && !anyHas(func(r firewall.Rule) bool { return r.Port != "" && r.Source.IsValid() })
}

func (f firewalls) managed() bool { return f.c.Settings.Spec.Preflight.OpenFirewall }

func (f firewalls) hasWideRules(h *cluster.Host) bool {
	return slices.ContainsFunc(h.Facts.Firewall.Noted, f.roles()[h.Master].policy.IsWide)
}

// staysWide leaves the narrowing of an earlier release's rules to a plan that brings the cluster to the file, and asks.
func (f firewalls) staysWide(h *cluster.Host) bool {
	return !f.c.Converges && (f.roles()[h.Master].wide || f.hasWideRules(h))
}

// follows says whether the host is one whose firewall the plan may change.
func (f firewalls) follows(h *cluster.Host) bool {
	return h.Wanted() || !f.c.Partial && h.Active() && (h.Seen.Listed || !f.c.Relisted(h.Member))
}

// toOpen gives the members whose firewall runs.
func (f firewalls) toOpen() []*cluster.Host {
	// A master that leaves must still let its replacement in. Otherwise nothing is asked of it: its disk may be full.
	grows := slices.ContainsFunc(f.c.Masters(), func(h *cluster.Host) bool { return !h.Started() })
	return lists.Filter(f.c.Hosts, func(h *cluster.Host) bool {
		member := h.Kept() && h.Started() && !h.Deleted() && f.follows(h)
		return member && h.Facts.Firewall.Runs && (h.Stays() || h.Master && grows) && !f.staysWide(h)
	})
}

// open has the members let in every host that the plan will have, before any of those needs it.
func (f firewalls) open() {
	if !f.managed() {
		return
	}
	hosts := f.toOpen()
	opened := lists.Map(lists.Filter(hosts, (*cluster.Host).IsMaster), func(h *cluster.Host) plan.Ref { return h.Ref(step.OpenFirewall{}) })
	opens := lists.Set(hosts)
	plan.Together(f.b, "Open the firewalls", f.c.Hosts, func(h *cluster.Host) []plan.Step {
		if !opens(h) {
			return plan.When(f.triesEtcd(h), f.tryEtcd(h).Needing(opened...))
		}
		if h.Facts.Firewall.Unknown {
			f.b.Warn("%s: its firewall does not tell its rules", h.Label())
		}
		return f.admit(h, f.roles()[h.Master].during)
	})
	comesOrGoes := len(f.b.Removes) > 0 || slices.ContainsFunc(f.c.Wanted, func(h *cluster.Host) bool { return !h.Started() })
	away := lists.Filter(f.c.Hosts, func(h *cluster.Host) bool { return h.Facts == nil && h.Stays() && h.Member.State == record.Active })
	if comesOrGoes && len(away) > 0 && len(hosts) > 0 {
		f.b.Warn("the firewall cannot follow on %s; once back, run: installer apply", few(lists.Map(away, (*cluster.Host).Label)))
	}
}

func (f firewalls) voters() []*cluster.Host {
	return lists.Filter(f.c.AllMasters(), func(h *cluster.Host) bool { return len(h.IPs) > 0 && h.Votes() })
}

func (f firewalls) triesEtcd(h *cluster.Host) bool {
	if !h.Master || !h.Wanted() || h.Started() || f.c.Rebuilds || f.c.Ignores("reachability") {
		return false
	}
	mayBeClosed := func(m *cluster.Host) bool { return m.Facts == nil || m.Facts.Firewall.Runs }
	return len(f.roles()[true].policy.ForMasters) > 0 && slices.ContainsFunc(f.voters(), mayBeClosed)
}

func (f firewalls) tryEtcd(h *cluster.Host) plan.Step {
	return h.Step(step.TryEtcdPorts{Masters: cluster.Nodes(f.voters()), Ports: f.roles()[true].policy.ForMasters})
}

// onInstall opens the firewall of a host that has yet to start. It does not ask whether one runs, since a hook may start it.
func (f firewalls) onInstall(h *cluster.Host) []plan.Step {
	if !f.managed() || h.Started() {
		return nil
	}
	if !h.Ours() {
		h.PlanFirewall(snapshot.Firewall{})
	}
	role := f.roles()[h.Master]
	if f.staysWide(h) {
		return f.admit(h, role.policy.Wide())
	}
	return f.admit(h, role.during)
}

func (f firewalls) admit(h *cluster.Host, rules []firewall.Rule) []plan.Step {
	was := h.Facts.Firewall
	wanted := render.Firewall{Interface: interfaceOf(h), Rules: rules, Kept: firewall.Uncovered(was.Noted, rules)}
	s, sum := h.Step(step.OpenFirewall{Firewall: wanted}), wanted.Sum()
	// One worker's full disk must not keep a master from being replaced.
	s.Aside = !h.Master && h.Started()
	if sum == was.Sum {
		s.Drift = was.Pending
	}
	if sum == was.Sum && len(was.Pending) == 0 {
		return nil
	}
	h.PlanFirewall(snapshot.Firewall{Runs: true, Noted: slices.Concat(rules, wanted.Kept), Sum: sum})
	return []plan.Step{s}
}

func interfaceOf(h *cluster.Host) string {
	address, _ := h.Facts.Holds(h.IP())
	return address.Interface
}

// narrow shuts out whoever is no host of the cluster, once those that leave have gone. It needs the API, which alone knows
// the nodes that another tool has joined.
func (f firewalls) narrow() {
	if !f.managed() {
		return
	}
	plan.Together(f.b, "Narrow the firewalls", f.c.Hosts, func(h *cluster.Host) []plan.Step {
		if !h.Stays() || !f.follows(h) || !h.Facts.Firewall.Runs || f.staysWide(h) {
			return nil
		}
		role, was := f.roles()[h.Master], h.Facts.Firewall
		wanted := render.Firewall{Interface: interfaceOf(h), Rules: role.after}
		return plan.When(wanted.Sum() != was.Sum, h.Step(step.NarrowFirewall{Firewall: wanted}).Disrupting(role.describeLoss(was.Noted)))
	})
}

// describeLoss says who can no longer connect once the old rules have gone.
func (r firewallRole) describeLoss(old []firewall.Rule) string {
	var losses []string
	if wide := lists.Filter(old, r.policy.IsWide); len(wide) > 0 {
		losses = append(losses, "closes "+lists.Join(lists.Union(lists.Map(wide, firewall.Rule.String)))+" to all others")
	}
	needed := slices.Concat(r.policy.ForHosts, r.policy.ForMasters, r.policy.Helpful)
	var unneeded []string
	for _, rule := range old {
		if rule.Port != "" && rule.Source.IsValid() && !slices.Contains(needed, rule.Port) {
			unneeded = append(unneeded, string(rule.Port))
		}
	}
	if len(unneeded) > 0 {
		losses = append(losses, "closes "+lists.Join(lists.Union(unneeded)))
	}
	if ips := firewall.ShutOut(lists.Filter(old, func(rule firewall.Rule) bool { return slices.Contains(needed, rule.Port) }), r.after); len(ips) > 0 {
		losses = append(losses, "shuts out "+few(lists.Map(ips, netip.Addr.String)))
	}
	return strings.Join(losses, "; ")
}

// few keeps a list short that grows with the cluster.
func few(items []string) string {
	const most = 6
	if len(items) <= most {
		return lists.Join(items)
	}
	return fmt.Sprintf("%s and %d more", lists.Join(items[:most]), len(items)-most)
}

// revivesByFirewall lets masters whose API is down reach each other again, and does nothing else.
func revivesByFirewall(c *cluster.View, b *plan.Builder) bool {
	f := newFirewalls(planning{c, b})
	if !f.managed() || !c.Created() {
		return false
	}
	before := len(b.Stages)
	masters := lists.Filter(f.toOpen(), func(h *cluster.Host) bool { return h.Master && !f.hasWideRules(h) })
	plan.Together(b, "Open the firewalls", masters, func(h *cluster.Host) []plan.Step { return f.admit(h, f.roles()[true].during) })
	if len(b.Stages) == before {
		return false
	}
	b.Record, b.Removes, b.Again = *c.Snap.Record, nil, true
	b.Warn("%s, so the masters' firewalls are opened first, and the rest is planned afterwards", c.Snap.Outage)
	return true
}
