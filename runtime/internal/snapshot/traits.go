package snapshot

// The labels of the nodes that have each trait. The system's DaemonSets follow them.
const (
	NFTablesLabel = "installer/nftables-only"
	SELinuxLabel  = "installer/selinux"
)

// Traits are what a host's distribution makes the installer do differently there. A host keeps the first two until it leaves,
// so that a package which is installed later changes nothing under its pods.
type Traits struct {
	// NFTablesOnly says that the kernel lacks iptables' modules, or br_netfilter.
	NFTablesOnly bool
	// Confines says that SELinux had container-selinux's policy when the host was installed.
	Confines bool
	// ConfinesMount says that the policy is of Debian's kind. If a service runs mount, that may not mount a pod's volumes.
	ConfinesMount bool
}

// Labels gives those of the host's Node.
func (t Traits) Labels() map[string]string {
	labels := map[string]string{}
	if t.NFTablesOnly {
		labels[NFTablesLabel] = ""
	}
	if t.Confines {
		labels[SELinuxLabel] = ""
	}
	return labels
}
