package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/preflight"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// upgrades says whether the host has a kubelet for another version than the file's, and so is to be drained.
func (s *session) upgrades(h *snapshot.Host) bool {
	return h.Listed && h.Facts != nil && h.Facts.Stamped(snapshot.Started) &&
		!strings.HasPrefix(h.Facts.Stamps[string(render.KubeletPart)], s.file.Spec.Kubernetes.String()+" ")
}

// checkUpgrade asks what the planner cannot know: whether hosts have room for the new release and can run it,
// whether their clocks will accept new certificates, and whether etcd's patch can be had.
func (s *session) checkUpgrade(ctx context.Context, p *plan.Plan) (failures error) {
	var hosts []preflight.Host
	checks, seen := []string{"clock"}, map[string]bool{}
	var tried []artifacts.Arch
	for _, step := range p.Steps() {
		n := step.Node
		if step.Renews {
			checks = []string{"clock", "disk", "cgroups"}
		}
		switch {
		case (step.Renews || step.Action == plan.RenewHost) && !seen[n.ID]:
			seen[n.ID] = true
			hosts = append(hosts, preflight.Host{Label: n.Label(), NodeIP: n.IPs, Interface: n.Interface, Master: n.Master, Shell: s.fleet.Host(n.ID)})
		case step.Action == plan.Update && step.EtcdTag != "" && len(step.Parts) == 0 && !slices.Contains(tried, n.Arch):
			tried = append(tried, n.Arch)
			failures = errors.Join(failures, s.checkEtcdPatch(ctx, step))
		}
	}
	for _, f := range preflight.Again(ctx, p.Settings, hosts, s.Concurrency, checks...) {
		failures = errors.Join(failures, s.heed(findingOf(f)))
	}
	return failures
}

func (s *session) checkEtcdPatch(ctx context.Context, step plan.Step) error {
	ref := artifacts.Etcd(step.EtcdTag)
	_, err := s.inputs.Store.Image(ctx, ref, step.Node.Arch)
	if s.bars.stop(); err == nil {
		return nil
	}
	return fmt.Errorf("etcd %s is too old to move to its next minor, and the image %s, which it must run first, cannot be had:\n  %w\n"+
		"  put that image in your mirror or bundle, or take the risk: add %s to spec.preflight.ignore",
		s.snap.Host(step.Node.ID).Facts.EtcdTag, ref, err, plan.EtcdVersionCheck)
}
