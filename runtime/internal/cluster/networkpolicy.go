package cluster

import "github.com/installer/installer/pkg/clusterfile"

// dropEnforcerIfUnbundled lets a bundle without the enforcer's image go on serving a file that does not ask for one by name.
// A cluster that enforces policies never stops for that reason: the bundle is then refused for what it lacks.
func (c *View) dropEnforcerIfUnbundled() {
	network, live := c.File.Spec.Network, c.Snap.Live
	enforced := live != nil && live.Spec.Network.EnforcesPolicy()
	if c.Inputs == nil || !c.Inputs.BundleLacksEnforcer || network.Policy != "" || !network.EnforcesPolicy() || enforced {
		return
	}
	file := *c.File
	file.Spec.Network.Policy = clusterfile.NoPolicy
	c.File, c.EnforcerUnbundled = &file, true
}
