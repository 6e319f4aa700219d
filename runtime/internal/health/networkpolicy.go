package health

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// enforces says whether the node should have the enforcer of NetworkPolicy.
func (r *round) enforces(n plan.Node) bool {
	return r.Files.Spec.Network.EnforcesPolicy() && !r.registered[n.Name].GoesWithoutEnforcer()
}

// judgeEnforcer reads what pod-path.sh found in the kernel. An enforcer that cannot write its rules only logs that, and runs on.
func judgeEnforcer(out string) error {
	switch {
	case hasLine(out, "enforcer works"):
		return nil
	case hasLine(out, "enforcer stopped"):
		return errors.New("its enforcer of NetworkPolicy has stopped, so the pods that a policy selects get no new connections")
	case hasLine(out, "enforcer ruleless"):
		return fmt.Errorf("NetworkPolicy is not enforced, since its kernel has no rules for that\n  delete the node's %s pod; "+
			"if the kernel lacks the module nft_queue, give it another or set network.policy: none", render.EnforcerProgram)
	case hasLine(out, "enforcer unknown"):
		return errors.New("cannot read its rules for NetworkPolicy; install nft there")
	}
	return errors.New("NetworkPolicy is not enforced, since the enforcer has not started")
}

func hasLine(out, line string) bool { return strings.Contains("\n"+out+"\n", "\n"+line+"\n") }

// blamePolicies adds to a failed path the only policies that can stand in its way: CoreDNS and the trial pod are in kube-system,
// and the probe is in no namespace.
func (c *Cluster) blamePolicies(ctx context.Context, err error) error {
	if err == nil || !c.Files.Spec.Network.EnforcesPolicy() {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	names, _ := c.Gateway.API.PolicyNames(ctx, metav1.NamespaceSystem) // The failure stands without them.
	if len(names) == 0 {
		return err
	}
	return fmt.Errorf("%w\n  a NetworkPolicy may be in the way: %s; allow port 53 from the pod subnet, or add %s to preflight.ignore",
		err, lists.Join(names), render.PodTrafficCheck)
}
