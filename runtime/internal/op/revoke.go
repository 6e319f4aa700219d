package op

import (
	"context"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// Revoke shuts admin kubeconfigs out.
type Revoke struct {
	// Names are as the list has them, or as the audit log does.
	Names []string
}

// Needs is nothing.
func (Revoke) Needs() Needs { return Needs{Name: "kubeconfig --revoke"} }

// Observe looks only at the masters.
func (Revoke) Observe(ctx context.Context, w Observer, in Input) error {
	if err := w.Hosts(ctx, cluster.ListedMasters(in.File), cluster.NoOthers); err != nil {
		return err
	}
	if err := w.Cluster(ctx); err != nil {
		return err
	}
	return w.Admins(ctx)
}

// Plan has one step, and needs only one master that serves.
func (o Revoke) Plan(c *cluster.View, b *plan.Builder) {
	inPhases(c, b, admitBystanders, requireCluster, refuseOpenRestore, useStoredSettings, chooseNoHosts, requireAnswers, chooseGateways, o.revoke)
}

// useStoredSettings is for an operation that saves the record, and has nothing to do with the file's settings or hosts.
func useStoredSettings(c *cluster.View, b *plan.Builder) { useSettings(c, b, c.StoredSettings()) }

// refuseOpenRestore comes before whatever saves the record, which would close a restore that is yet to be resumed.
func refuseOpenRestore(c *cluster.View, b *plan.Builder) {
	if c.Snap.Record.Restoring != nil {
		b.Refuse(refusal.Restore.Because("a restore of cluster %s was interrupted", c.Identity.Name).
			Fix("%s", c.Snap.Record.FinishRestore()).Fix("or, once the API serves, with: installer apply"))
	}
}

func (o Revoke) revoke(c *cluster.View, b *plan.Builder) {
	revoked := lists.Filter(b.Record.Revoked, func(a record.Revoked) bool { return a.Expires.IsZero() || c.Snap.Now.Before(a.Expires) })
	names := lists.Union(lists.Map(o.Names, func(name string) string { return strings.TrimPrefix(name, snapshot.AdminPrefix) }))
	for _, name := range names {
		i := slices.IndexFunc(c.Snap.API.Admins, func(a snapshot.Admin) bool { return a.Name == name })
		switch {
		case i >= 0:
			revoked = withRevoked(revoked, record.Revoked{Name: name, Expires: c.Snap.API.Admins[i].Expires})
		case name == "kubernetes-admin" || name == "kubernetes-super-admin":
			b.Refuse(refusal.Identity.Because("%s cannot be revoked: the masters' own kubeconfigs have that user", name).
				Fix("shut out every certificate that was issued so far with: installer rotate ca"))
		case !slices.ContainsFunc(b.Record.Revoked, func(a record.Revoked) bool { return a.Name == name }):
			fix := "see: installer kubeconfig --list"
			if theirs := lists.Filter(c.Snap.API.Admins, func(a snapshot.Admin) bool { return strings.HasPrefix(a.Name, name+"-") }); len(theirs) > 0 {
				fix = "give the whole name: " + strings.Join(lists.Map(theirs, func(a snapshot.Admin) string { return a.Name }), ", ")
			}
			b.Refuse(refusal.Identity.Because("cluster %s has no admin kubeconfig named %q", c.Identity.Name, name).Fix("%s", fix))
		}
	}
	b.Stage("Revoke", plan.ClusterLane(plan.OnCluster(step.RevokeAdmins{Names: names, Revoked: revoked}).Disrupting("takes all its rights away")))
	b.Warn("revoking does not undo what an admin has done: it may have read Secrets, the masters' keys or tokens, or made other bindings. " +
		"A watch or exec that is open goes on, and whoever has SSH to a master can fetch another kubeconfig. If in doubt, rotate the keys: see docs/rotation.md")
}

// withRevoked adds those that the list lacks.
func withRevoked(list []record.Revoked, more ...record.Revoked) []record.Revoked {
	return slices.Concat(list, lists.Filter(more, func(a record.Revoked) bool {
		return !slices.ContainsFunc(list, func(held record.Revoked) bool { return held.Name == a.Name })
	}))
}
