package clusterfile

// Policy says whether the installer enforces NetworkPolicy. It is empty if the file leaves that open.
type Policy string

// The values of network.policy.
const (
	EnforcePolicy Policy = "enforce"
	NoPolicy      Policy = "none"
)

// EnforcesPolicy says whether the installer enforces NetworkPolicy, which it does beside flannel unless told not to.
func (n Network) EnforcesPolicy() bool { return n.CNI == Flannel && n.Policy != NoPolicy }

func (d *decoder) checkPolicy() {
	if n := d.cluster.Spec.Network; n.Policy == EnforcePolicy && n.CNI == NoCNI {
		d.Fault(d.place("spec.network.policy"), "the installer enforces policies only beside flannel; with network.cni: none that is your pod network's job, so remove this line")
	}
	if n := d.cluster.Spec.Network; n.Existing && n.CNI == Flannel {
		d.Fault(d.place("spec.network.existing"), "is for a pod network of your own; set network.cni: none, or remove this line")
	}
}
