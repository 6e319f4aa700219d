package steps

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// onMember retries a call about the step's etcd member. Each try judges quorum from a fresh list.
func (r *Runner) onMember(ctx context.Context, s plan.Step, limit time.Duration, call func(context.Context, netip.Addr) error) error {
	return wait.For(ctx, limit, func(ctx context.Context) error { return call(ctx, s.Node.IP()) })
}

// startMaster starts a founder and a later master alike. Only etcd's member list differs.
func (r *Runner) startMaster(ctx context.Context, s plan.Step) (err error) {
	local := render.Local{Peers: s.Founders, Founding: len(s.Founders) > 0, Token: r.Record().Cluster.ID}
	if s.Seed {
		local = r.sealed(s.Node, "")
	} else if !local.Founding {
		if local.Peers, err = r.peers(ctx, s.Node); err != nil {
			return err
		}
		if err := r.retireKubelet(ctx, s); err != nil {
			return err
		}
	}
	files, err := r.masterFiles(s.Node, local)
	if err != nil {
		return err
	}
	return r.host(s).Send(ctx, "start-master", slices.Concat(r.etcdClientFiles(), files), r.allStamps(s.Node)...)
}

func (r *Runner) peers(ctx context.Context, n plan.Node) ([]record.Peer, error) {
	if r.files.ExternalEtcd() {
		return nil, nil
	}
	members, err := wait.Value(ctx, callLimit, r.Gateway.Etcd.List)
	var peers []record.Peer
	for _, m := range members {
		if m.IP == n.IP() {
			m.Name = n.Name
		}
		peers = append(peers, record.Peer{Name: cmp.Or(m.Name, fmt.Sprintf("%x", m.ID)), IP: m.IP})
	}
	return peers, err
}

func (r *Runner) masterFiles(n plan.Node, local render.Local) ([]render.File, error) {
	leaves, err := r.masterCertificates(n)
	if err != nil {
		return nil, err
	}
	kubelet, err := r.kubeletCertificates(n)
	if err != nil {
		return nil, err
	}
	configs, err := r.kubeadmFiles(n, local)
	return slices.Concat(leaves, kubelet, []render.File{r.files.MasterKubelet(n.Node, r.Secrets.CACert())}, configs), err
}

func (r *Runner) kubeadmFiles(n plan.Node, local render.Local) ([]render.File, error) {
	config, err := r.files.Kubeadm(n.Node)
	if err != nil {
		return nil, err
	}
	localConfig, err := r.files.KubeadmLocal(n.Node, local)
	return []render.File{config, localConfig}, err
}

func (r *Runner) awaitMaster(ctx context.Context, s plan.Step) error {
	master := r.master(s.Node)
	if err := r.awaitOn(ctx, s, func(ctx context.Context) error { return r.Gateway.Ready(ctx, master) }, render.Etcd, render.APIServer); err != nil {
		return err
	}
	r.Gateway.Add(master)
	return nil
}

func (r *Runner) bootstrap(ctx context.Context, s plan.Step) error {
	api := r.Gateway.API
	if err := wait.For(ctx, callLimit, func(ctx context.Context) error { return api.Apply(ctx, render.Access()) }); err != nil {
		return err
	}
	var only []string
	if !r.proxied() {
		only = []string{"coredns"}
	}
	if err := r.host(s).Change(ctx, "bootstrap", nil, only...); err != nil {
		return err
	}
	return wait.For(ctx, callLimit, func(ctx context.Context) error {
		return cmp.Or(api.QuickenDNS(ctx), api.RevokeTokens(ctx, render.TokenDescription), api.Apply(ctx, r.files.Flannel()))
	})
}

// publishMasters also moves the installer itself off a master that the list leaves out.
func (r *Runner) publishMasters(ctx context.Context, s plan.Step) error {
	if s.Node.ID != "" && !slices.Contains(s.Masters, s.Node.IP()) {
		r.Gateway.Drop(s.Node.IP())
	}
	return wait.For(ctx, callLimit, func(ctx context.Context) error { return r.Gateway.API.Publish(ctx, s.Masters) })
}
