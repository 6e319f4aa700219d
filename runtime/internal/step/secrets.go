package step

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/installer/installer/runtime/internal/atrest"
	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/wait"
)

// RewriteSecrets has the API store every Secret again, and so with the key that writes now. Their content stays as it is.
type RewriteSecrets struct{ resumes }

func (RewriteSecrets) Kind() plan.Kind                         { return plan.Kind{Name: "rewrite-secrets"} }
func (RewriteSecrets) Describe(plan.Node) string               { return "store every Secret again" }
func (RewriteSecrets) Do(ctx context.Context, t *Target) error { return t.Trust.RewriteSecrets(ctx) }

// CheckSecrets opens every Secret in etcd itself with nothing but the new key.
type CheckSecrets struct{}

func (CheckSecrets) Kind() plan.Kind { return plan.Kind{Name: "check-secrets", ReadOnly: true} }
func (CheckSecrets) Describe(plan.Node) string {
	return "check in etcd that no Secret needs the old key"
}

func (CheckSecrets) Remedy(plan.Node) string {
	return "the old key is kept; see that the API can read and update those Secrets, or delete them" + again
}

func (CheckSecrets) Do(ctx context.Context, t *Target) error {
	return readEtcd(ctx, t, netip.Addr{}, func(ctx context.Context, data EtcdData, layout backup.Layout) error {
		return t.checkSecrets(ctx, data, layout)
	})
}

// CheckExternalSecrets is CheckSecrets for an external etcd, which it reaches from its master.
type CheckExternalSecrets struct{ CheckSecrets }

func (CheckExternalSecrets) Do(ctx context.Context, t *Target) error {
	prefix, err := t.Files.EtcdPrefix()
	if err != nil {
		return err
	}
	endpoints, layout, tries := t.Files.Spec.Etcd.External.Endpoints, backup.Layout{Prefix: prefix}, 0
	reading, cancel := context.WithTimeout(ctx, snapshotLimit)
	defer cancel()
	return call(ctx, func(context.Context) error {
		data := t.External.Data(t.Host, endpoints[tries%len(endpoints)])
		tries++
		// The wrong etcd, or the wrong prefix, would have no Secret that fails.
		if err := layout.RequireCluster(reading, data); err != nil {
			return err
		}
		return t.checkSecrets(reading, data, layout)
	})
}

func (t *Target) checkSecrets(ctx context.Context, data backup.Store, layout backup.Layout) error {
	dropped := *t.Records.Cluster().Keys.Rotation
	dropped.Stage = record.Drop
	file, _ := atrest.Arrange(t.Keys.Encryption(), dropped) // Without the new key there is no file, which does not parse.
	config, err := atrest.Parse(file)
	if err != nil {
		return wait.Final(errors.New("the masters' encryption.yaml lacks the new key"))
	}
	survey := config.Survey(layout.Secrets())
	if err := data.Each(ctx, layout.Secrets(), survey.Add); err != nil {
		return err
	}
	if left := survey.Unreadable(); len(left) > 0 {
		return wait.Final(fmt.Errorf("the new key does not open these Secrets: %s", lists.Some(left, 10)))
	}
	return nil
}
