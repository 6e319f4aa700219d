package snapshot

import "slices"

const (
	// EnforcerName is that of each object that the installer stores about NetworkPolicy. It is not the one in
	// kube-network-policies' own manifest, so that a copy which the user installed is neither overwritten nor deleted.
	EnforcerName = "installer-network-policies"
	// NoEnforcerLabel keeps the enforcer off a node whose kernel cannot run it.
	NoEnforcerLabel = "installer/no-network-policy"
)

// PolicyObject is the kind of one of those objects, in lower case.
type PolicyObject string

// EnforcerDaemonSet is the one that runs the enforcer.
const EnforcerDaemonSet PolicyObject = "daemonset"

func (o PolicyObject) String() string { return string(o) + "/" + EnforcerName }

// EnforcerObjects lists the enforcer's, the DaemonSet first.
func EnforcerObjects() []PolicyObject {
	return []PolicyObject{EnforcerDaemonSet, "clusterrolebinding", "clusterrole", "serviceaccount"}
}

// WarningObjects lists those that make the API warn of a policy that nothing enforces.
func WarningObjects() []PolicyObject {
	return []PolicyObject{"validatingadmissionpolicybinding", "validatingadmissionpolicy"}
}

// NetworkPolicies are the cluster's policies, and what the installer has stored about them.
type NetworkPolicies struct {
	// Names reads NAMESPACE/NAME, in order.
	Names []string
	// Objects holds those of the enforcer and of the API's warning that exist.
	Objects []PolicyObject
}

// Has says whether the object exists.
func (p NetworkPolicies) Has(object PolicyObject) bool { return slices.Contains(p.Objects, object) }

// GoesWithoutEnforcer says that the installer keeps the enforcer off the node. The same label from anyone else is no excuse.
func (n Node) GoesWithoutEnforcer() bool {
	_, labelled := n.Marks.Labels[NoEnforcerLabel]
	return labelled && slices.Contains(n.Managed, LabelKey(NoEnforcerLabel))
}
