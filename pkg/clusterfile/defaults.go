package clusterfile

import (
	"net/netip"
	"slices"
)

// defaults fills what the file left open.
func (d *decoder) defaults() {
	s := &d.cluster.Spec
	d.defaultSubnets()
	vip := netip.MustParseAddr("198.19.255.254")
	if services := s.Network.ServiceSubnet; len(services) > 0 && services[0].Addr().Is6() {
		vip = netip.MustParseAddr("fd19:ffff::fffe")
	}
	fill(d, &s.API.Domain, "apiserver.cluster.local")
	fill(d, &s.API.VIP, vip)
	fill(d, &s.API.VIPMode, "auto")
	fill(d, &s.API.VIPMetrics, netip.MustParseAddrPort("127.0.0.1:10261"))
	fill(d, &s.Network.DNSDomain, "cluster.local")
	fill(d, &s.Network.CNI, Flannel)
	fill(d, &s.Network.ProxyMode, "iptables")
	fill(d, &s.Certificates.KeyType, "ECDSA-P256")
	fill(d, &s.Certificates.Lifetime, Duration(year))
	fill(d, &s.Certificates.CALifetime, Duration(10*year))
	fill(d, &s.Hardening, Standard)
	fill(d, &s.DataDirs.Containerd, defaultContainerdDir)
	fill(d, &s.DataDirs.Kubelet, "/var/lib/kubelet")
	fill(d, &s.DataDirs.Etcd, "/var/lib/etcd")
	fill(d, &s.DataDirs.Installer, "/var/lib/installer")
}

const defaultContainerdDir = "/var/lib/containerd"

func fill[T any](d *decoder, field *T, value T) {
	if d.at[field] == nil {
		*field = value
	}
}

// defaultSubnets gives a missing subnet the families of the other one, or else the family of the masters.
func (d *decoder) defaultSubnets() {
	n := &d.cluster.Spec.Network
	pods, services := "10.244.0.0/16", "10.96.0.0/12"
	if d.dialect != native {
		// Such a file means those tools' subnets, and their usual VIP lies inside our service subnet.
		pods, services = "100.64.0.0/10", "10.96.0.0/22"
	}
	families := n.ServiceSubnet.families()
	if families == nil {
		families = n.PodSubnet.families()
	}
	if families == nil {
		var ips []netip.Addr
		for _, h := range d.cluster.Spec.Masters {
			ips = append(ips, h.knownIPs()...)
		}
		families = []family{ipv4}
		if len(ips) > 0 && !slices.ContainsFunc(ips, netip.Addr.Is4) {
			families = []family{ipv6}
		}
	}
	choose := func(v4, v6 string) (subnets Subnets) {
		for _, f := range families {
			subnets = append(subnets, netip.MustParsePrefix(map[family]string{ipv4: v4, ipv6: v6}[f]))
		}
		return subnets
	}
	fill(d, &n.PodSubnet, choose(pods, "fd00:10:244::/56"))
	fill(d, &n.ServiceSubnet, choose(services, "fd00:10:96::/112"))
}

type family string

const (
	ipv4 family = "IPv4"
	ipv6 family = "IPv6"
)

func familyOf(ip netip.Addr) family {
	if ip.Is4() {
		return ipv4
	}
	return ipv6
}

func (s Subnets) families() (families []family) {
	for _, p := range s {
		families = append(families, familyOf(p.Addr()))
	}
	return families
}

// knownIPs returns the host's addresses in the cluster, as far as the file tells them.
func (h Host) knownIPs() Addresses {
	if ip, err := netip.ParseAddr(h.Address); err == nil && h.NodeIP == nil && !ip.IsLoopback() {
		return Addresses{ip}
	}
	return h.NodeIP
}
