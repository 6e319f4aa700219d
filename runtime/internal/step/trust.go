package step

import (
	"context"
	"fmt"
	"strings"

	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/wait"
)

// PublishCAs follows the masters. The API servers only ever add to the CAs of aggregated API servers, so nothing else drops the old ones there.
type PublishCAs struct{ resumes }

func (PublishCAs) Kind() plan.Kind { return plan.Kind{Name: "publish-cas"} }
func (PublishCAs) Describe(plan.Node) string {
	return "publish the CAs for pods, cluster-info and aggregated API servers"
}

func (PublishCAs) Do(ctx context.Context, t *Target) error {
	ca := t.Keys.CACert()
	if err := call(ctx, func(ctx context.Context) error { return t.Trust.PublishCAs(ctx, ca, t.Keys.FrontProxyCACert()) }); err != nil {
		return err
	}
	if err := wait.For(ctx, startLimit, func(ctx context.Context) error { return t.Trust.RootCAReached(ctx, ca) }); err != nil {
		return err
	}
	if !t.Records.Cluster().Keys.Rotation.Published.IsZero() {
		return nil
	}
	return t.saveKeys(ctx, func(keys *record.Keys) { keys.Rotation.Published = now() })
}

// RestartPods is for the programs that read the cluster's CA only as they start.
type RestartPods struct {
	resumes
	// Tokens says that theirs were dropped. They would read the new one within a minute, and back off for up to another.
	Tokens bool
}

func (RestartPods) Kind() plan.Kind { return plan.Kind{Name: "restart-pods"} }
func (RestartPods) Describe(plan.Node) string {
	return "restart the system's pods and aggregated API servers"
}

func (a RestartPods) Do(ctx context.Context, t *Target) error {
	// Which of two CAs signs is no reason to restart.
	trusted := strings.Join(lists.Union(pki.Fingerprints(t.Keys.CACert())), " ")
	if a.Tokens {
		trusted += " " + t.Keys.TokenKeyID()
	}
	stuck, err := t.Trust.RestartPods(ctx, checksum.Of([]byte(trusted))[:16], t.Files.Networked())
	for _, why := range stuck {
		t.Note(fmt.Sprintf("warning: %v", why))
	}
	return err
}

// RenewKubeconfig comes before the old CA is dropped, so that the operator's kubeconfig works however the run ends.
type RenewKubeconfig struct{ resumes }

func (RenewKubeconfig) Kind() plan.Kind           { return plan.Kind{Name: "renew-kubeconfig"} }
func (RenewKubeconfig) Describe(plan.Node) string { return "renew the kubeconfig in the state folder" }

func (RenewKubeconfig) Do(ctx context.Context, t *Target) error {
	return t.Keyring.RenewKubeconfig(ctx, t.Records.Cluster())
}
