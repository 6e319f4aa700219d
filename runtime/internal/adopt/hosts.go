package adopt

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	kubelet "k8s.io/kubelet/config/v1beta1"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
)

const poolPrefix = "adopted-"

// describeHosts shares the settings that all hosts have, and makes a pool of each set that only some have.
func describeHosts(d *draft) {
	kubelets, runtimes := describeKubelets(d), describeContainerd(d)
	kubeletOfAll, runtimeOfAll := shared(kubelets), shared(runtimes)
	// These are true of no host that joins later, even if all have them now.
	maps.DeleteFunc(kubeletOfAll, func(field string, value element) bool {
		return field == "imageServiceEndpoint" || field == "providerID" || value == d.hosts[0].ip().String()
	})
	warnOfRuntimeFiles(d, runtimeOfAll)
	d.documents = append(d.documents, document(kubelet.SchemeGroupVersion.String(), "KubeletConfiguration", kubeletOfAll.nested())...)
	d.spec.Containerd.Config = runtimeOfAll.toml()
	if own := lists.Filter(d.spec.Pools, func(p clusterfile.Pool) bool { return !strings.HasPrefix(p.Name, poolPrefix) }); len(own) > 0 {
		d.warn("the new file has the settings that the hosts have now, and so leaves out these pools: %s", lists.Join(lists.Map(own, func(p clusterfile.Pool) string { return p.Name })))
	}
	d.spec.Masters, d.spec.Nodes, d.spec.Pools = nil, nil, nil
	for i, h := range d.hosts {
		entry := entryOf(d, h)
		entry.Pool = poolFor(d, kubelets[i].without(kubeletOfAll), runtimes[i].without(runtimeOfAll))
		if h.Master() {
			d.spec.Masters = append(d.spec.Masters, entry)
		} else {
			d.spec.Nodes = append(d.spec.Nodes, entry)
		}
	}
	for _, p := range d.spec.Pools {
		d.warn("the hosts in the pool %s have settings of their own; a host that joins later gets those only with --pool", p.Name)
	}
}

func poolFor(d *draft, kubelet, containerd settings) string {
	if len(kubelet)+len(containerd) == 0 {
		return ""
	}
	pool := clusterfile.Pool{Containerd: clusterfile.PoolContainerd{Config: containerd.toml()}}
	if text, _ := json.Marshal(kubelet.nested()); len(kubelet) > 0 {
		_ = pool.Kubelet.UnmarshalJSON(text) // It is an object.
	}
	for _, known := range d.spec.Pools {
		if known.Kubelet == pool.Kubelet && known.Containerd == pool.Containerd {
			return known.Name
		}
	}
	pool.Name = fmt.Sprint(poolPrefix, len(d.spec.Pools)+1)
	d.spec.Pools = append(d.spec.Pools, pool)
	return pool.Name
}

// entryOf says no more of a host than the installer would fail to find by itself.
func entryOf(d *draft, h *Host) clusterfile.Host {
	entry := h.Spec
	entry.Name, entry.NodeIP, entry.Maintenance = "", nil, false
	if h.Name() != h.Hostname {
		entry.Name = h.Name()
	}
	if ips := nodeIPs(d, h); len(ips) > 1 || h.Spec.Address != ips[0].String() {
		entry.NodeIP = ips
	}
	repels := func(t clusterfile.Taint) bool {
		return t.Key == "node-role.kubernetes.io/control-plane" && t.Effect == "NoSchedule"
	}
	entry.Schedulable = h.Master() && len(d.masters()) < len(d.hosts) && !slices.ContainsFunc(h.Node.Marks.Taints, repels)
	return entry
}

// nodeIPs gives the Node's first address in each of the cluster's families.
func nodeIPs(d *draft, h *Host) (ips clusterfile.Addresses) {
	for _, subnet := range d.spec.Network.ServiceSubnet {
		if i := slices.IndexFunc(h.Node.IPs, func(ip netip.Addr) bool { return ip.Is4() == subnet.Addr().Is4() }); i >= 0 {
			ips = append(ips, h.Node.IPs[i])
		}
	}
	if len(ips) < len(d.spec.Network.ServiceSubnet) {
		d.refuse(refusal.Identity.On(h.Label(), "its Node lacks an address in a family of the Service subnets %s", d.spec.Network.ServiceSubnet).
			Fix("give its kubelet one of each with --node-ip"))
		return h.Node.IPs[:1]
	}
	return ips
}

// checkStaticPods refuses a stray copy of one of kubeadm's manifests. kubelet reads it whatever its ending, and may prefer it.
func checkStaticPods(d *draft) {
	var others []string
	for _, h := range d.hosts {
		for _, file := range h.staticPods() {
			switch m, err := h.manifest(file); {
			case err != nil || slices.Contains(render.ControlPlane(), file) || file == h.lvscare().file:
			case slices.Contains(render.ControlPlane(), manifestPath(render.Program(m.Name))):
				d.refuse(refusal.Files.On(h.Label(), "%s is a second manifest for %s, which kubelet may run in place of the installer's", file, m.Name).
					Fix("move it out of that folder"))
			default:
				others = lists.Union(others, []string{strings.TrimPrefix(file, manifests)})
			}
		}
	}
	if len(others) > 0 {
		d.found("other static pods, which stay: %s", lists.Some(others, 10))
	}
}

// Inheritance is what the installer takes over on one host.
type Inheritance struct {
	Name string
	IPs  clusterfile.Addresses
	// Kubelet is its version.
	Kubelet string
	// Replaces is the static pod whose job the installer's VIP takes, if there is one.
	Replaces string
	// Described has sha256sum's lines for the files from which the Clusterfile was made.
	Described []byte
}

func inheritanceOf(d *draft, h *Host) Inheritance {
	own := Inheritance{Name: h.Name(), IPs: nodeIPs(d, h), Kubelet: h.Node.Version, Replaces: h.lvscare().file}
	described := append(render.ControlPlane(), kubeletConfig, "/var/lib/kubelet/kubeadm-flags.env", h.named(auditFlag), h.named(encryptionFlag))
	if !d.spec.Containerd.Existing {
		described = append(described, render.ContainerdConfig)
	}
	for _, file := range slices.Sorted(maps.Keys(h.Files)) {
		if slices.Contains(described, file) {
			own.Described = fmt.Appendf(own.Described, "%s  %s\n", checksum.Of(h.Files[file]), file)
		}
	}
	return own
}
