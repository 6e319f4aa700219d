package render

import (
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/snapshot"
)

const (
	// PolicyComponent is what a cluster with flannel does about NetworkPolicy: the enforcer, or else the API's warning.
	PolicyComponent Component = "network-policy"
	// EnforcerProgram is kube-network-policies.
	EnforcerProgram Program = snapshot.EnforcerName
)

// NetworkPolicy is what the installer does about the cluster's policies. Under the user's own pod network, that is nothing.
type NetworkPolicy struct {
	Manifests []byte
	// Objects are those of Manifests, and Unwanted those of the other setting.
	Objects, Unwanted []snapshot.PolicyObject
}

// NetworkPolicyOf gives a cluster's.
func NetworkPolicyOf(c *Cluster) NetworkPolicy {
	switch network := c.Spec.Network; {
	case network.EnforcesPolicy():
		return NetworkPolicy{expand("manifests/policy-enforcer.yaml", view{Cluster: c}), snapshot.EnforcerObjects(), snapshot.WarningObjects()}
	case network.CNI == clusterfile.Flannel:
		return NetworkPolicy{expand("manifests/policy-warning.yaml", view{Cluster: c}), snapshot.WarningObjects(), snapshot.EnforcerObjects()}
	}
	return NetworkPolicy{}
}

// Sum changes whenever the manifests must be applied again.
func (p NetworkPolicy) Sum() string { return checksum.Of(p.Manifests) }

// policySetting is network.policy as it takes effect.
func policySetting(network clusterfile.Network) string {
	if network.EnforcesPolicy() {
		return quote(string(clusterfile.EnforcePolicy))
	}
	return quote(string(clusterfile.NoPolicy))
}

func (constants) EnforcerImage() string   { return artifacts.Enforcer() }
func (constants) NoEnforcerLabel() string { return snapshot.NoEnforcerLabel }
