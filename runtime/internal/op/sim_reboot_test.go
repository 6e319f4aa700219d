package op_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// simBoot is a host's reboots, and the operator's commands on it.
type simBoot struct {
	// Count is how often it has rebooted. DownFor is for how many more looks it is away doing so.
	Count, DownFor int
	// Stuck does not come back, and Need is the distribution's verdict if that is not "no".
	Stuck bool
	Need  string
	// State is systemd's, if that is not "running".
	State string
	// Client is where logins come from.
	Client string
	// Runs counts the commands that were started, and Command is the ID of the last. Exit is how they end.
	Runs, Exit int
	Command    string
}

func (m *machine) bootID() string { return fmt.Sprint(m.Hostname, "-", m.Boot.Count) }

// lookAtBoot prints what "reboot.sh look" does.
func (m *machine) lookAtBoot(args []string) string {
	out := fmt.Sprintf("boot %s\nstate %s\nunit containerd %s\nunit kubelet %s\nclient %s\n",
		m.bootID(), cmp.Or(m.Boot.State, "running"), m.Units["containerd"], m.Units["kubelet"], m.Boot.Client)
	if slices.Contains(args, "ask") {
		out += "needed " + cmp.Or(m.Boot.Need, "no") + "\n"
	}
	return out + "end\n"
}

// readTurn stands in for the scripts of a host's turn that only read. A host that reboots comes back as a step looks for it.
func (s shell) readTurn(script string, args []string) string {
	m := s.m
	if script == "command" {
		return fmt.Sprintf("out b2sK\nexit %d\n", m.Boot.Exit)
	}
	if m.Boot.DownFor > 0 && !m.Boot.Stuck {
		if m.Boot.DownFor--; m.Boot.DownFor == 0 {
			m.Off = false
			m.start("containerd")
			m.start("kubelet")
			s.r.settle()
		}
	}
	return m.lookAtBoot(args)
}

func (shell) ExpectReboot() func() { return func() {} }
func (shell) ForgetRefusals()      {}

func (c call) reboot() effects {
	m, r := c.m, c.r
	if c.args[1] != m.bootID() {
		return nil
	}
	out := lists.Filter(workerNames, func(name string) bool { return r.Nodes[name].Draining || r.host(name).Boot.DownFor > 0 })
	c.never(stepIn(c.ctx).Disrupts == "", "the operator is not asked")
	c.never(!r.Nodes[m.Hostname].Cordoned, "the node is not drained")
	c.never(len(out) > max(r.maxUnavailable, 1), "too many workers are unavailable")
	c.never(r.healthy(m) && r.Etcd.CanRestart(m.IP) != nil, "etcd would lose quorum")
	return effects{func() { m.Off, m.Boot.Count, m.Boot.DownFor, m.Boot.Need = true, m.Boot.Count+1, 3, "" }}
}

func (c call) command() effects {
	boot := &c.m.Boot
	switch action, id := c.args[0], c.args[2]; {
	case action == "start" && boot.Command != id:
		c.never(c.r.name == "reboot" && !c.r.Nodes[c.m.Hostname].Cordoned, "the node is not drained")
		return effects{func() {
			boot.Runs, boot.Command = boot.Runs+1, id
			if c.args[3] == "stop-kubelet" {
				c.m.stop("kubelet")
			}
		}}
	case action == "forget" && boot.Exit != 0:
		return effects{func() { boot.Command = "" }}
	}
	return nil
}

func (n nodes) List(ctx context.Context) (all map[string]snapshot.Node, err error) {
	err = n.ask(ctx, func() error { all = maps.Clone(n.Nodes); return nil })
	return all, err
}

func (n nodes) HandOver(ctx context.Context, _ string, _ []string) (snapshot.Stranded, error) {
	return snapshot.Stranded{}, n.up(ctx)
}

func uncordon(node *snapshot.Node) {
	node.Cordoned, node.Draining = node.Cordoned && !node.Draining, false
}

func (n nodes) Uncordon(ctx context.Context, name string) error { return n.edit(ctx, name, uncordon) }

// BeginMaintenance and EndMaintenance know only the installer's own cordons. Package kube tests the others.
func (n nodes) BeginMaintenance(ctx context.Context, name string) error {
	return n.edit(ctx, name, func(node *snapshot.Node) { node.Maintenance, node.Draining = true, false })
}

func (n nodes) EndMaintenance(ctx context.Context, name string) error {
	return n.edit(ctx, name, func(node *snapshot.Node) { node.Maintenance, node.Cordoned, node.Draining = false, false, false })
}

func (a api) EditReboots(ctx context.Context, change func(record.Reboots) record.Reboots) error {
	return a.tell(ctx, func() { a.Reboots = change(a.Reboots) })
}

func (t *tunnel) Reboots(context.Context) (record.Reboots, error) { return t.w.Reboots, nil }

func (d directed) Boots(ctx context.Context, ask cluster.Pick) error {
	return d.Observer.Boots(ctx, ask)
}
func (d directed) Reboots(ctx context.Context) error { return d.Observer.Reboots(ctx) }

// marked says that the command's file has the host in maintenance.
func (c command) marked(m *machine) bool {
	return slices.ContainsFunc(cluster.Listed(c.file), func(h *snapshot.Host) bool { return h.Spec.Maintenance && h.ID() == m.IP.String() })
}
