package op_test

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

var policyObject = regexp.MustCompile(`kind: (\w+)\nmetadata: \{name: ` + snapshot.EnforcerName)

// Apply keeps only the objects that are about NetworkPolicy or the floating address.
func (a api) Apply(ctx context.Context, manifests []byte) error {
	for _, match := range policyObject.FindAllSubmatch(manifests, -1) {
		object := snapshot.PolicyObject(strings.ToLower(string(match[1])))
		if err := a.tell(ctx, func() {
			starts := object == snapshot.EnforcerDaemonSet && !a.Policies.Has(object) && len(a.Policies.Names) > 0
			a.never(ctx, starts && stepIn(ctx).Disrupts == "", "policies start to apply, and the operator is not asked")
			a.Policies.Objects = lists.Union(a.Policies.Objects, []snapshot.PolicyObject{object})
		}); err != nil {
			return err
		}
	}
	return cmp.Or(a.offer(ctx, manifests), a.up(ctx))
}

func (a api) DeletePolicyObjects(ctx context.Context, objects []snapshot.PolicyObject) error {
	for _, object := range objects {
		var exists bool
		err := a.ask(ctx, func() error { exists = a.Policies.Has(object); return nil })
		if exists {
			err = a.tell(ctx, func() {
				s := stepIn(ctx).Step
				a.never(ctx, object == snapshot.EnforcerDaemonSet && s.Disrupts == "" && !plan.Is[step.Bootstrap](s), "the operator is not asked")
				a.Policies.Objects = slices.DeleteFunc(slices.Clone(a.Policies.Objects), func(o snapshot.PolicyObject) bool { return o == object })
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tunnel) NetworkPolicies(context.Context) (snapshot.NetworkPolicies, error) {
	return t.w.Policies, nil
}

// settleEnforcer starts the enforcer wherever its DaemonSet asks for one. Its rules outlast it, as after a crash.
func (w *world) settleEnforcer(m *machine) {
	node, registered := w.Nodes[m.Hostname]
	if w.Policies.Has(snapshot.EnforcerDaemonSet) && registered && !node.GoesWithoutEnforcer() && w.reports(m) {
		m.PolicyRules = true
	}
}

func (c call) clearPolicyRules() effects {
	c.never(c.r.Policies.Has(snapshot.EnforcerDaemonSet), "the enforcer would write them again")
	return effects{func() { c.m.PolicyRules = false }}
}
