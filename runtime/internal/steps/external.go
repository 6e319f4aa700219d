package steps

import (
	"context"
	"fmt"
	"strings"

	"github.com/installer/installer/runtime/internal/etcd"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// claimEtcd judges again what the plan judged, if the plan could tell at all. Any one endpoint will do.
func (r *Runner) claimEtcd(ctx context.Context, s plan.Step) error {
	prefix, err := r.files.EtcdPrefix()
	if err != nil {
		return err
	}
	cluster, endpoints, tries := r.Record().Cluster, r.files.Spec.Etcd.External.Endpoints, 0
	return wait.For(ctx, callLimit, func(ctx context.Context) error {
		e := etcd.Endpoint{URL: endpoints[tries%len(endpoints)], Prefix: prefix, Credentials: r.EtcdClient, Dial: r.host(s).DialContext}
		tries++
		content, err := e.Claim(ctx, cluster)
		if err != nil {
			return fmt.Errorf("etcd at %s: %w", e.URL, err)
		}
		if err := content.Admit(cluster); err != nil {
			return wait.Final(err)
		}
		return nil
	})
}

func (r *Runner) setEtcdClient(ctx context.Context, s plan.Step) error {
	var args []string
	if s.Restart {
		args = []string{"restart"}
	}
	return r.host(s).Send(ctx, "etcd-client", r.etcdClientFiles(), args...)
}

func (r *Runner) etcdClientFiles() []render.File {
	if r.EtcdClient == nil {
		return nil
	}
	return r.EtcdClient.Files
}

// remedy sends nobody looking for an etcd on masters that have none.
func (r *Runner) remedy(s plan.Step, err error) string {
	if r.files != nil && r.files.ExternalEtcd() {
		return strings.Replace(remedy(s, err), etcdPortsOpen, "that it reaches the external etcd", 1)
	}
	return remedy(s, err)
}
