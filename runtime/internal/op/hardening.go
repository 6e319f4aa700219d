package op

import (
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// warnOfHardening says what a stricter spec.hardening will block, which the changed flags alone do not tell.
func warnOfHardening(c *cluster.View, b *plan.Builder) {
	was, now := c.Live.Hardening, c.Files.Hardening
	warnOfPodSecurity(c, b)
	if now.CIS && !was.CIS {
		b.Warn("spec.hardening: cis ends service account tokens after an hour, closes anonymous access, and refuses Services with externalIPs")
	}
	if strangers := strangeNodes(c); now.VerifiesKubelets && !was.VerifiesKubelets && len(strangers) > 0 {
		b.Warn("logs and exec will fail on %s until their kubelets serve a certificate of the cluster's CA; see docs/kubeadm.md", lists.Join(strangers))
	}
}

// warnOfPodSecurity says what a stricter level from spec.hardening or an AdmissionConfiguration will block.
func warnOfPodSecurity(c *cluster.View, b *plan.Builder) {
	levels := []string{"privileged", "baseline", "restricted"}
	if was, now := c.Live.Documents.PodSecurity(), c.Files.Documents.PodSecurity(); slices.Index(levels, now) > slices.Index(levels, was) {
		b.Warn("Pod Security will refuse new pods that do not meet its %s level, also a Deployment's next ones, unless their namespace is labelled "+
			"otherwise or exempt; to find them: kubectl label --dry-run=server --overwrite namespace --all pod-security.kubernetes.io/enforce=%[1]s", now)
	}
}

// checkRoom precedes a step that may give a kubelet its reserve while its pods run on.
func checkRoom(h *cluster.Host, groups []render.GroupName) []plan.Step {
	reserved := h.Disk().Pool().Reserve(h.Size)
	due := slices.Contains(groups, render.Kubelet) && reserved != render.Reserved{} && h.Started() && h.Registered() &&
		h.Disk().Differs(h.Disk().Files.Kubeadm().HostKubelet(h.Node.Node))
	return plan.When(due, h.Step(step.CheckRoom{Reserved: reserved}))
}
