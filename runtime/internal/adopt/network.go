package adopt

import (
	"cmp"
	"encoding/json"
	"net"
	"net/netip"
	"slices"
	"strings"

	kubeproxy "k8s.io/kube-proxy/config/v1alpha1"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
)

func subnets(list string) (all clusterfile.Subnets) {
	for text := range strings.SplitSeq(list, ",") {
		if subnet, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
			all = append(all, subnet.Masked())
		}
	}
	return all
}

func describeNetwork(d *draft) {
	flag := func(program render.Program, name string) string {
		if m, err := d.masters()[0].manifest(manifestPath(program)); err == nil {
			return m.flags().last(name)
		}
		return ""
	}
	n := clusterfile.Network{
		PodSubnet: subnets(flag(render.ControllerManager, "cluster-cidr")), ServiceSubnet: subnets(flag(render.APIServer, "service-cluster-ip-range")),
		DNSDomain: cmp.Or(d.stored.take("networking", "dnsDomain"), "cluster.local"), CNI: clusterfile.NoCNI, Existing: true,
	}
	if n.ServiceSubnet == nil {
		d.refuse(refusal.Settings.On(d.masters()[0].Label(), "its API server has no --service-cluster-ip-range"))
	}
	if n.PodSubnet == nil {
		n.PodSubnet = guessPodSubnet(d)
	}
	// A file that names only logins has the default VIP of its hosts' family, which may not be the cluster's.
	if n.ServiceSubnet != nil && d.spec.API.VIP.Is4() != n.ServiceSubnet[0].Addr().Is4() {
		d.spec.API.VIP = netip.Addr{}
	}
	d.spec.Network = n
	d.found("network: pods in %s, Services in %s, DNS for %s", n.PodSubnet, n.ServiceSubnet, n.DNSDomain)
}

// guessPodSubnet is for a cluster whose pod network hands out addresses by itself. kube-proxy is about to be told the subnet.
func guessPodSubnet(d *draft) clusterfile.Subnets {
	proxy, _ := readYAML(d.api.KubeProxy) // describeProxy reports that failure.
	guess := subnets(proxy.take("clusterCIDR"))
	if guess != nil {
		return guess
	}
	if guess = d.spec.Network.PodSubnet; guess == nil {
		guess = subnets("10.244.0.0/16")
	}
	for _, ip := range d.api.PodIPs {
		if !slices.ContainsFunc(guess, func(p netip.Prefix) bool { return p.Contains(ip) }) {
			d.refuse(refusal.Settings.Because("kubeadm was told no pod subnet, and the pod at %s lies outside %s", ip, guess).
				Fix("write the pod network's subnet as spec.network.podSubnet in a Clusterfile, and name that with -f"))
			break
		}
	}
	return guess
}

// checkAddresses refuses a master that is known by two, since the installer has its API server and etcd listen at its Node's.
func checkAddresses(d *draft) {
	for _, h := range d.masters() {
		if own := h.APIAddress(); own.IsValid() && own != h.ip() {
			d.refuse(refusal.Identity.On(h.Label(), "its API server advertises %s, and its Node's first address is %s", own, h.ip()).
				Fix("give its kubelet --node-ip=%s", own))
		}
	}
}

func checkDNS(d *draft) {
	if d.stored[pathOf("dns", "disabled")] == true {
		d.refuse(refusal.Settings.Because("kubeadm was told to leave DNS to you, and the installer's upgrades would put kubeadm's CoreDNS in the place of yours").
			Fix("go back to kubeadm's CoreDNS, and take dns.disabled out of the ConfigMap kube-system/kubeadm-config"))
	}
}

// describeEndpoint takes over a name that hosts map by themselves. Any other endpoint stays the way in for people.
func describeEndpoint(d *draft) {
	api, endpoint := &d.spec.API, d.stored.take("controlPlaneEndpoint")
	host, port, err := net.SplitHostPort(endpoint)
	if err != nil {
		host, port = strings.Trim(endpoint, "[]"), "6443"
	}
	host = strings.ToLower(host)
	ip, _ := netip.ParseAddr(host)
	ofMaster := func(ip netip.Addr) bool {
		return slices.ContainsFunc(d.masters(), func(h *Host) bool { return slices.Contains(h.Node.IPs, ip) })
	}
	// The installer would lead such a name to the VIP on workers, and to each master's own address there.
	ofHost := func(h *Host) bool {
		short, _, _ := strings.Cut(host, ".")
		return host == h.Name() || host == h.Hostname || short == h.Hostname
	}
	mapsElsewhere := func(h *Host) bool {
		to := h.lookUp(host)
		return !ofMaster(to) && !to.IsLoopback() && (to != api.VIP || !to.IsValid())
	}
	switch {
	case endpoint == "":
		d.found("endpoint: none, so hosts use the master's own address")
	case (ofMaster(ip) || slices.ContainsFunc(d.hosts, ofHost)) && port == "6443", ip.IsLoopback(), host == "localhost":
		api.ExtraSANs = lists.Union(api.ExtraSANs, []string{host})
		d.found("endpoint: %s, which stays in the certificates", endpoint)
	case !ip.IsValid() && port == "6443" && !slices.ContainsFunc(d.hosts, mapsElsewhere):
		api.Domain = host
		d.found("endpoint: %s, by each host's /etc/hosts", endpoint)
	default:
		api.PublicAddress = endpoint
		d.found("endpoint: %s, which stays as the public address", endpoint)
	}
	api.ExtraSANs = lists.Filter(lists.Union(api.ExtraSANs, furtherNames(d, "apiserver")), func(san string) bool { return san != host || api.PublicAddress != endpoint })
}

// lookUp gives the first address that the host's /etc/hosts has for a name.
func (h *Host) lookUp(name string) netip.Addr {
	for line := range strings.Lines(strings.ToLower(string(h.Files["/etc/hosts"]))) {
		entry, _, _ := strings.Cut(line, "#")
		if words := strings.Fields(entry); len(words) > 1 && slices.Contains(words[1:], name) {
			ip, _ := netip.ParseAddr(words[0]) // One that does not parse leads nowhere.
			return ip
		}
	}
	return netip.Addr{}
}

func describeProxy(d *draft) {
	if d.api.KubeProxy == nil {
		d.spec.Network.ProxyMode = clusterfile.NoProxy
		d.found("kube-proxy: none")
		return
	}
	checkProxyPods(d)
	config, err := readYAML(d.api.KubeProxy)
	if err != nil {
		d.refuse(refusal.Settings.Because("cannot read the ConfigMap kube-system/kube-proxy: %v", err))
	}
	// kubeadm writes out every field, also those that nobody has set.
	text, _ := json.Marshal(kubeproxy.KubeProxyConfiguration{BindAddress: "0.0.0.0"})
	unset, _ := readYAML(text)
	config = config.without(unset)
	if own := subnets(config.take("clusterCIDR")); own != nil && !slices.Equal(own, d.spec.Network.PodSubnet) {
		d.refuse(refusal.Settings.Because("kube-proxy's clusterCIDR is %s and the controller manager's --cluster-cidr is %s, and one of them would be lost", own, d.spec.Network.PodSubnet).
			Fix("make them the same, in the ConfigMap kube-system/kube-proxy or in the manifests"))
	}
	config.take("clientConnection", "kubeconfig")
	mode := cmp.Or(config.take("mode"), "iptables")
	d.spec.Network.ProxyMode = clusterfile.ProxyMode(mode)
	excluded, _ := config[pathOf("ipvs", "excludeCIDRs")].([]element)
	sparesVIP := slices.ContainsFunc(excluded, func(item element) bool {
		text, _ := item.(string)
		return slices.ContainsFunc(subnets(text), func(p netip.Prefix) bool { return p.Contains(d.spec.API.VIP) })
	})
	// Workers get the VIP before kube-proxy is told of it, and until then that would delete it from IPVS.
	if mode == "ipvs" && !sparesVIP {
		d.spec.API.VIPMode = "nftables"
	}
	d.documents = append(d.documents, document(kubeproxy.SchemeGroupVersion.String(), "KubeProxyConfiguration", config.nested())...)
	d.found("kube-proxy: %s", mode)
}

// checkProxyPods refuses the edits that would overrule the Clusterfile, or leave a node without kube-proxy.
func checkProxyPods(d *draft) {
	const unfit = "the DaemonSet kube-system/kube-proxy has %s, and the installer runs it on every node with the Clusterfile's settings"
	stock := []string{"/usr/local/bin/kube-proxy", "--config=/var/lib/kube-proxy/config.conf", "--hostname-override=$(NODE_NAME)"}
	if own := lists.Filter(d.api.ProxyWords, func(word string) bool { return !slices.Contains(stock, word) }); len(own) > 0 {
		d.refuse(refusal.Settings.Because(unfit, "the further arguments "+strings.Join(own, " ")).Fix("take those out; its settings belong in its ConfigMap"))
	}
	if d.api.ProxyChoosy {
		d.refuse(refusal.Settings.Because(unfit, "a selector or an affinity of its own").Fix("take that out; if another program routes Services, delete the DaemonSet"))
	}
}
