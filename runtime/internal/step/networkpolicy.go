package step

import (
	"context"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// SetNetworkPolicy gives the cluster the enforcer of NetworkPolicy or the API's warning, and takes the other away.
type SetNetworkPolicy struct{ Enforce bool }

func (SetNetworkPolicy) Kind() plan.Kind { return plan.Kind{Name: "network-policy", Asked: true} }

func (a SetNetworkPolicy) Describe(plan.Node) string {
	if a.Enforce {
		return "enforce NetworkPolicy"
	}
	return "have the API warn that NetworkPolicy is not enforced"
}

func (a SetNetworkPolicy) Remedy(plan.Node) string {
	if a.Enforce {
		return "see kubectl describe daemonset -n kube-system " + string(render.EnforcerProgram) + " and fix the cause, or set network.policy: none" + again
	}
	return "fix the cause" + again
}

// Do first takes the sum out of the record, as UpdateCluster does.
func (a SetNetworkPolicy) Do(ctx context.Context, t *Target) error {
	if err := t.Records.saveApplied(ctx, t.Hosts, render.PolicyComponent, "changing"); err != nil {
		return err
	}
	policy := render.NetworkPolicyOf(t.Files)
	if err := t.storeNetworkPolicy(ctx, policy); err != nil {
		return err
	}
	if a.Enforce {
		// The pods read no ConfigMap, so only a changed template needs to replace them.
		if err := t.System.RollOut(ctx, render.PolicyComponent, artifacts.Enforcer()); err != nil {
			return err
		}
	}
	return t.Records.saveApplied(ctx, t.Hosts, render.PolicyComponent, policy.Sum())
}

// storeNetworkPolicy adds before it deletes, so that no policy is ever accepted with neither an enforcer nor a warning.
func (t *Target) storeNetworkPolicy(ctx context.Context, policy render.NetworkPolicy) error {
	if err := t.applyManifests(ctx, policy.Manifests); err != nil {
		return err
	}
	return call(ctx, func(ctx context.Context) error { return t.System.DeletePolicyObjects(ctx, policy.Unwanted) })
}

// ClearPolicyRules removes what the enforcer leaves in a host's kernel unless it ends in good order.
type ClearPolicyRules struct{ seeKubelet }

func (ClearPolicyRules) Kind() plan.Kind { return plan.Kind{Name: "clear-policy-rules", Bounded: true} }
func (ClearPolicyRules) Describe(plan.Node) string {
	return "remove the rules that enforced NetworkPolicy"
}

func (ClearPolicyRules) Do(ctx context.Context, t *Target) error {
	return t.Host.Change(ctx, "clear-policy-rules", nil)
}
