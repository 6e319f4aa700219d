package clusterfile

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// validate checks what spans fields. A zero field has already had its fault.
func (d *decoder) validate() {
	d.checkRequired()
	d.checkIdentities()
	d.checkFamilies()
	d.checkOverlaps()
	d.checkSubnetSizes()
	d.checkLifetimes()
	d.checkOwnCA()
	d.checkDataDirs()
	d.checkBackup()
	d.checkExternalEtcd()
	d.checkExistingRuntime()
	d.checkVersions()
	d.checkSite()
	checkPools(d)
	d.checkPolicy()
	if i := slices.IndexFunc(d.cluster.Spec.Nodes, func(h Host) bool { return h.Schedulable }); i >= 0 {
		d.Fault(d.place("spec.nodes"), "%s is a worker, and so takes pods anyway; remove its schedulable", d.cluster.Spec.Nodes[i].ID())
	}
	if at, fault := flannelFault(d.cluster.Spec.Network, d.place); fault != "" {
		d.Fault(at, "%s", fault)
	}
	if n := len(d.cluster.Spec.Masters); n > 0 && n%2 == 0 && !d.cluster.Spec.Etcd.External.Enabled() {
		d.Warn(d.place("spec.masters"), "%d masters survive no more failures than %d; use an odd number", n, n-1)
	}
}

// given returns where the file sets a field of the Cluster, or nil.
func (d *decoder) given(path string) *tree.Node { return d.at[fieldAt(&d.cluster, path).address()] }

// place returns where the first of the fields that the file sets is, or where the first of all would be.
func (d *decoder) place(paths ...string) *tree.Node {
	for _, path := range paths {
		if n := d.given(path); n != nil {
			return n
		}
	}
	n := d.root
	for key := range strings.SplitSeq(paths[0], ".") {
		n = cmp.Or(n.Get(key), &tree.Node{Parent: n, Key: key, Line: n.Line})
	}
	return n
}

func (d *decoder) checkRequired() {
	if image := d.root.Get("spec", "image"); d.dialect != native && d.given("spec.kubernetes") == nil {
		d.Fault(cmp.Or(image, d.root), "no image is called kubernetes and tagged with a release; name one such as kubernetes:%s, "+
			"or set kubernetesVersion in a ClusterConfiguration", DefaultVersion())
		d.at[&d.cluster.Spec.Kubernetes] = d.root
	}
	for _, need := range [][2]string{
		{"apiVersion", "add apiVersion: " + apiVersion},
		{"kind", "add kind: Cluster"},
		{"metadata.name", "give the cluster a name"},
		{"spec.kubernetes", "name a release, such as " + DefaultVersion().String()},
	} {
		if d.given(need[0]) == nil {
			d.Fault(d.place(need[0]), "is missing; %s", need[1])
		}
	}
	if len(d.cluster.Spec.Masters) == 0 && (d.given("spec.masters") == nil || len(d.Faults) == 0) {
		d.Fault(d.place("spec.masters"), "a cluster needs at least one master; list its address")
	}
}

func (d *decoder) checkIdentities() {
	ids, names, ips := map[string]*listedHost{}, map[string]*listedHost{}, map[netip.Addr]*listedHost{}
	for i := range d.listed {
		h := &d.listed[i]
		id := strings.ToLower(h.ID())
		if first := ids[id]; first != nil {
			d.Fault(h.scalar, "%s is listed twice, on line %d and on line %d; keep one of them", h.ID(), first.scalar.Line, h.scalar.Line)
			continue
		}
		ids[id] = h
		if first := names[h.Name]; first != nil && h.Name != "" {
			d.Fault(h.entry.Get("name"), "%s is also the name of %s on line %d; each node needs its own", h.Name, first.ID(), first.scalar.Line)
		}
		names[h.Name] = h
		for _, ip := range h.knownIPs() {
			// Hosts that share an SSH address are behind forwarded ports, and hold addresses of their own.
			if first := ips[ip]; first != nil && (first.Address != h.Address || first.NodeIP != nil && h.NodeIP != nil) {
				d.Fault(h.ipNode(), "%s is also the address of %s on line %d; each node needs its own", ip, first.ID(), first.scalar.Line)
			}
			ips[ip] = h
		}
	}
}

func (h listedHost) ipNode() *tree.Node { return cmp.Or(h.entry.Get("nodeIP"), h.scalar) }

func (d *decoder) checkFamilies() {
	s := &d.cluster.Spec
	pods, services := s.Network.PodSubnet.families(), s.Network.ServiceSubnet.families()
	if pods == nil || services == nil {
		return
	}
	if !slices.Equal(pods, services) {
		d.Fault(d.place("spec.network.podSubnet"), "the pod subnet (%s) and the service subnet (%s) must have the same families in the same order",
			s.Network.PodSubnet, s.Network.ServiceSubnet)
		return
	}
	if d.dualStack != nil && len(services) < 2 {
		d.Fault(d.dualStack, "dual stack needs subnets of both families; set PodCIDR and SvcCIDR to \"v4,v6\"")
	}
	primary := services[0]
	if s.API.VIP.IsValid() && familyOf(s.API.VIP) != primary {
		d.Fault(d.place("spec.api.vip"), "must be an %s address, like the first service subnet", primary)
	}
	for _, h := range d.listed {
		var has []family
		for _, ip := range h.knownIPs() {
			has = append(has, familyOf(ip))
		}
		switch {
		case h.NodeIP == nil && has != nil && !slices.Contains(services, has[0]):
			d.Warn(h.scalar, "the address is %s but the cluster is %s; set nodeIP to choose the address that the node uses", has[0], primary)
		case h.NodeIP != nil && !slices.Contains(has, primary):
			d.Fault(h.ipNode(), "needs an %s address, like the first service subnet", primary)
		case len(has) > len(services):
			d.Fault(h.ipNode(), "has two families but the cluster is %s only; remove one, or give both subnets two families", primary)
		}
	}
}

func (d *decoder) checkOverlaps() {
	s := &d.cluster.Spec
	for _, net := range []struct {
		what, path string
		subnets    Subnets
	}{
		{"pod subnet", "spec.network.podSubnet", s.Network.PodSubnet},
		{"service subnet", "spec.network.serviceSubnet", s.Network.ServiceSubnet},
	} {
		for _, subnet := range net.subnets {
			if subnet.Contains(s.API.VIP) {
				d.Fault(d.place("spec.api.vip", net.path), "the VIP %s lies in the %s %s; set spec.api.vip outside both subnets", s.API.VIP, net.what, subnet)
			}
			if subnet.Contains(s.API.FloatingAddress) {
				d.Fault(d.place("spec.api.floatingAddress"), "%s lies in the %s %s; choose a free address of the masters' network", s.API.FloatingAddress, net.what, subnet)
			}
			if inside := d.hostsWith(subnet.Contains); inside != "" {
				d.Fault(d.place(net.path), "the %s %s holds %s; choose a subnet that the hosts' network does not use", net.what, subnet, inside)
			}
		}
	}
	for _, pods := range s.Network.PodSubnet {
		if i := slices.IndexFunc(s.Network.ServiceSubnet, pods.Overlaps); i >= 0 {
			d.Fault(d.place("spec.network.podSubnet", "spec.network.serviceSubnet"),
				"the pod subnet %s overlaps the service subnet %s; move one of them", pods, s.Network.ServiceSubnet[i])
		}
	}
	if holder := d.hostsWith(func(ip netip.Addr) bool { return ip == s.API.VIP }); holder != "" {
		d.Fault(d.place("spec.api.vip"), "the VIP is the address of %s; choose one that nothing uses", holder)
	}
	if floating := s.API.FloatingAddress; floating.IsValid() && floating == s.API.VIP {
		d.Fault(d.place("spec.api.floatingAddress"), "%s is the VIP, which exists only inside each worker; choose a free address of the masters' network", floating)
	} else if holder := d.hostsWith(func(ip netip.Addr) bool { return ip == floating }); holder != "" {
		d.Fault(d.place("spec.api.floatingAddress"), "%s is the address of %s; choose one that nothing uses", floating, holder)
	}
}

// hostsWith names the hosts with a matching address. The SSH address counts too: a route over it would cut us off.
func (d *decoder) hostsWith(match func(netip.Addr) bool) string {
	first, count := "", 0
	for _, h := range d.listed {
		if ip, err := netip.ParseAddr(h.Address); err == nil && match(ip) || slices.ContainsFunc(h.NodeIP, match) {
			count++
			if count == 1 {
				first = fmt.Sprintf("the host %s (line %d)", h.ID(), h.scalar.Line)
			}
		}
	}
	if count > 1 {
		return fmt.Sprintf("%s and %d more", first, count-1)
	}
	return first
}

// checkSubnetSizes applies kubeadm's bounds.
func (d *decoder) checkSubnetSizes() {
	network := &d.cluster.Spec.Network
	for _, p := range network.ServiceSubnet {
		if size := p.Addr().BitLen(); size-p.Bits() > 20 || size-p.Bits() < 4 {
			d.Fault(d.place("spec.network.serviceSubnet"), "%s must be from /%d to /%d in size", p, size-20, size-4)
		}
	}
	for _, p := range network.PodSubnet {
		mask := d.nodeMask(p.Addr())
		switch spare := mask - p.Bits(); {
		case spare > 16:
			d.Fault(d.place("spec.network.podSubnet"), "%s is too large to split into a /%d for each host; use a /%d or smaller", p, mask, mask-16)
		case spare < 0 || 1<<spare < len(d.listed) && !d.tooMany:
			need := mask
			for 1<<(mask-need) < len(d.listed) {
				need--
			}
			d.Fault(d.place("spec.network.podSubnet"), "%s is too small to give %d hosts a /%d each; use a /%d or larger, "+
				"or list fewer hosts if the cluster exists, since its subnet cannot change", p, len(d.listed), mask, need)
		}
	}
}

// nodeMask is the size of each node's share of the pod subnet.
func (d *decoder) nodeMask(subnet netip.Addr) int {
	const component, flag = "controllerManager", "node-cidr-mask-size"
	f := familyOf(subnet)
	if n := cmp.Or(d.overlays.Flag(component, flag+"-"+strings.ToLower(string(f))), d.overlays.Flag(component, flag)); n != nil {
		if mask, err := strconv.Atoi(n.Text); err == nil && mask > 0 && mask < subnet.BitLen() {
			return mask
		}
		d.Fault(n, "must be the length of an %s prefix", f)
	}
	return defaultNodeMask(f)
}

func defaultNodeMask(f family) int { return map[family]int{ipv4: 24, ipv6: 64}[f] }

func (d *decoder) checkLifetimes() {
	const leaf, ca = "spec.certificates.lifetime", "spec.certificates.caLifetime"
	c := d.cluster.Spec.Certificates
	usable := func(path string, lifetime Duration) bool {
		n := d.place(path)
		// A value that could not be read has had its fault.
		if lifetime < Duration(time.Minute) && n.Scalar() && new(Duration).UnmarshalText([]byte(n.Value())) == nil {
			d.Fault(n, "must be at least 1m")
		}
		return lifetime >= Duration(time.Minute)
	}
	if leafOK, caOK := usable(leaf, c.Lifetime), usable(ca, c.CALifetime); leafOK && caOK && c.Lifetime > c.CALifetime {
		d.Fault(d.place(leaf, ca), "certificates (%s) cannot outlive their CA (%s); shorten lifetime or lengthen caLifetime", c.Lifetime, c.CALifetime)
	}
}

func (d *decoder) checkDataDirs() {
	dirs := fieldsOf(fieldAt(&d.cluster, "spec.dataDirs").value)
	for i, a := range dirs {
		for _, b := range dirs[:i] {
			if x, y := a.value.String(), b.value.String(); x != "" && y != "" && (within(x, y) || within(y, x)) {
				d.Fault(d.place("spec.dataDirs."+a.name, "spec.dataDirs."+b.name),
					"the folders of %s (%s) and %s (%s) overlap; give each its own", a.name, x, b.name, y)
			}
		}
	}
}

func (d *decoder) checkExistingRuntime() {
	s := &d.cluster.Spec
	if !s.Containerd.Existing {
		return
	}
	refuse := func(set bool, path string) {
		if set {
			d.Fault(d.place(path), "cannot be applied, since containerd.existing leaves containerd's files alone; set it in the hosts' own containerd")
		}
	}
	refuse(s.Containerd.Config != "", "spec.containerd.config")
	refuse(s.Proxy.HTTP != "" || s.Proxy.HTTPS != "" || s.Proxy.NoProxy != nil, "spec.proxy")
	refuse(unless(s.DataDirs.Containerd, defaultContainerdDir) != "", "spec.dataDirs.containerd")
}
