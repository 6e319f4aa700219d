package step

import (
	"context"
	"fmt"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/wait"
)

// ClaimEtcd comes before a founder's API server can write to an external etcd.
type ClaimEtcd struct {
	// Adopts says that data with no owner is the cluster's own.
	Adopts bool
}

func (ClaimEtcd) Kind() plan.Kind { return plan.Kind{Name: "claim-etcd"} }
func (ClaimEtcd) Describe(plan.Node) string {
	return "mark its prefix in the external etcd as the cluster's"
}

// Do judges again what the plan judged, if the plan could tell at all. Any one endpoint will do.
func (a ClaimEtcd) Do(ctx context.Context, t *Target) error {
	prefix, err := t.Files.EtcdPrefix()
	if err != nil {
		return err
	}
	identity, endpoints, tries := t.Records.Cluster().Cluster, t.Files.Spec.Etcd.External.Endpoints, 0
	return call(ctx, func(ctx context.Context) error {
		url := endpoints[tries%len(endpoints)]
		tries++
		content, err := t.External.Claim(ctx, t.Host, url, prefix, identity, a.Adopts)
		if err != nil {
			return fmt.Errorf("etcd at %s: %w", url, err)
		}
		if err := content.Admit(identity); err != nil {
			return wait.Final(err)
		}
		return nil
	})
}

// SetEtcdClient gives a running master new files for the external etcd.
type SetEtcdClient struct {
	// Restart says that the CA has changed, which the API server reads only once.
	Restart bool
}

func (SetEtcdClient) Kind() plan.Kind           { return plan.Kind{Name: "set-etcd-client", Bounded: true} }
func (SetEtcdClient) Describe(plan.Node) string { return "renew the files for the external etcd" }

func (a SetEtcdClient) Do(ctx context.Context, t *Target) error {
	var args []string
	if a.Restart {
		args = []string{"restart"}
	}
	return t.Host.Send(ctx, "etcd-client", t.EtcdClient, args...)
}
