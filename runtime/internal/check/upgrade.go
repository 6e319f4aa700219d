package check

import (
	"context"
	"slices"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/preflight"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/step"
)

// Updates asks whether the hosts that a plan upgrades have room for the new release and can run it, whether the clocks of
// those that it renews will accept new certificates, and whether etcd's patch can be had.
func Updates(ctx context.Context, s *session.Session, p *plan.Plan) (reasons refusal.Reasons) {
	var hosts []preflight.Host
	checks, seen := []string{"clock"}, map[string]bool{}
	var tried []artifacts.Arch
	for each := range p.All() {
		n, change := each.Node, step.ChangeOf(each)
		if change.Renews {
			checks = []string{"clock", "disk", "cgroups"}
		}
		switch {
		case (change.Renews || change.Rekeys == record.CAs || plan.Is[step.RenewCertificates](each)) && !seen[n.ID]:
			seen[n.ID], hosts = true, append(hosts, preflightHost(s, n))
		case change.EtcdTag != "" && len(change.Components) == 0 && !slices.Contains(tried, n.Arch):
			tried, reasons = append(tried, n.Arch), append(reasons, etcdPatch(ctx, s, n, artifacts.Etcd(change.EtcdTag))...)
		}
	}
	return append(reasons, heed(s, preflight.Again(ctx, p.Settings, hosts, s.Concurrency, checks...))...)
}

func etcdPatch(ctx context.Context, s *session.Session, n plan.Node, ref string) refusal.Reasons {
	defer s.EndDownloads()
	if _, err := s.Inputs.Store.Image(ctx, ref, n.Arch); err != nil {
		return refusal.Reasons{refusal.Version.
			Because("etcd %s is too old to move to its next minor, and the image %s, which it must run first, cannot be had:", s.Snap.Host(n.ID).Facts.EtcdTag, ref).
			Showing(err.Error()).Fix("put that image in your mirror or bundle, or take the risk: add %s to spec.preflight.ignore", op.EtcdVersionCheck)}
	}
	return nil
}
