package step

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// StartMaster starts a founder and a later master alike. Only etcd's member list differs.
type StartMaster struct {
	seeKubelet
	// Founders are the masters of a new cluster.
	Founders []record.Peer
	// Seed says that its etcd holds restored data, and is the only member.
	Seed bool
	// JoinsEtcd says that it becomes a member of an etcd that runs.
	JoinsEtcd bool
}

func (StartMaster) Kind() plan.Kind           { return plan.Kind{Name: "start-master", Bounded: true} }
func (StartMaster) Describe(plan.Node) string { return "start the control plane" }

func (a StartMaster) Do(ctx context.Context, t *Target) (err error) {
	local := render.Local{Peers: a.Founders, NewCluster: len(a.Founders) > 0, Token: t.Records.Cluster().Cluster.ID}
	if a.Seed {
		local = t.sealedEtcd("")
	} else if !local.NewCluster {
		if local.Peers, err = a.peers(ctx, t); err != nil {
			return err
		}
		if err := t.retireKubelet(ctx); err != nil {
			return err
		}
	}
	certificates, err := t.certificates()
	if err != nil {
		return err
	}
	configs, err := t.kubeadmFiles(local)
	if err != nil {
		return err
	}
	files := slices.Concat(t.EtcdClient, certificates, []render.File{t.Files.Kubeadm().KubeletLogin(t.Node.Node, t.Keys.CACert())}, t.Files.Documents.Files(), configs)
	return t.Host.Send(ctx, "start-master", files, t.startStamps()...)
}

func (a StartMaster) peers(ctx context.Context, t *Target) ([]record.Peer, error) {
	if !a.JoinsEtcd {
		return nil, nil
	}
	members, err := wait.Value(ctx, callLimit, t.Etcd.List)
	return lists.Map(members, func(m quorum.Member) record.Peer {
		if m.IP == t.Node.IP() {
			m.Name = t.Node.Name
		}
		return record.Peer{Name: cmp.Or(m.Name, fmt.Sprintf("%x", m.ID)), IP: m.IP}
	}), err
}

func (t *Target) kubeadmFiles(local render.Local) ([]render.File, error) {
	config, err := t.Files.Kubeadm().Config(t.Node.Node)
	if err != nil {
		return nil, err
	}
	localConfig, err := t.Files.Kubeadm().Local(t.Node.Node, local)
	return []render.File{config, localConfig}, err
}

// stamps tells a script that these components are now as the settings have them.
func (t *Target) stamps(components ...render.Component) []string {
	sums := t.Files.HostSums(t.Node.Master)
	return lists.Map(components, func(c render.Component) string { return "stamp:" + string(c) + "=" + sums[c] })
}

// startStamps tells the script that starts a host what to note afterwards.
func (t *Target) startStamps() []string {
	all := slices.Sorted(maps.Keys(t.Files.HostSums(t.Node.Master)))
	return append(t.stamps(all...), labelled("made", t.Files.Paths().Made(t.Node.Master))...)
}

// AwaitMaster waits for the master's API server, and then uses it.
type AwaitMaster struct{}

func (AwaitMaster) Kind() plan.Kind           { return plan.Kind{Name: "await-master", ReadOnly: true} }
func (AwaitMaster) Describe(plan.Node) string { return "wait for the API server" }

func (AwaitMaster) Remedy(plan.Node) string {
	return "see its logs under /var/log/pods, and that it reaches every member of etcd, by default on TCP 2379-2380" + again
}

func (AwaitMaster) Do(ctx context.Context, t *Target) error {
	ready := func(ctx context.Context) error { return t.Masters.Ready(ctx, t.Node) }
	if err := t.await(ctx, ready, render.Etcd, render.APIServer); err != nil {
		return err
	}
	t.Masters.Add(t.Node)
	return nil
}

// WakeKubelet ends the back-off of a founder's kubelet, which started before there was an API.
type WakeKubelet struct{ seeKubelet }

func (WakeKubelet) Kind() plan.Kind           { return plan.Kind{Name: "wake-kubelet"} }
func (WakeKubelet) Describe(plan.Node) string { return "restart kubelet, now that it has an API" }

func (WakeKubelet) Do(ctx context.Context, t *Target) error {
	return t.Host.Change(ctx, "wake-kubelet", nil)
}
