package overlay

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// proxy checks a KubeProxyConfiguration. kube-proxy looks only at the section of its own mode.
func (r review) proxy(doc *tree.Node) {
	r.shared(doc)
	r.between(doc, "iptables.masqueradeBit "+r.ProxyMode+".masqueradeBit", 0, 31)
	r.between(doc, "conntrack.maxPerCore conntrack.min clientConnection.burst", 0, unbounded)
	r.notNegative(doc, "configSyncPeriod conntrack.tcpEstablishedTimeout conntrack.tcpCloseWaitTimeout conntrack.udpTimeout conntrack.udpStreamTimeout")

	mode := doc.Get(r.ProxyMode)
	r.notNegative(mode, "syncPeriod minSyncPeriod tcpTimeout tcpFinTimeout udpTimeout")
	least := time.Second
	if r.ProxyMode == "ipvs" {
		least = 0
	}
	period, least := duration(mode.Get("syncPeriod"), 30*time.Second), duration(mode.Get("minSyncPeriod"), least)
	if period > 0 && least > period {
		r.Fault(cmp.Or(mode.Get("minSyncPeriod"), mode.Get("syncPeriod")), "minSyncPeriod (%s) must not be longer than syncPeriod (%s)", least, period)
	}
	for _, n := range mode.Get("excludeCIDRs").Items() {
		r.subnet(n)
	}

	r.address(doc.Get("bindAddress"))
	for _, key := range []string{"healthzBindAddress", "metricsBindAddress"} {
		n := doc.Get(key)
		if withPort, err := netip.ParseAddrPort(n.Value()); !n.Absent() && (err != nil || withPort.Port() == 0) && !isAddress(n.Value()) {
			r.Fault(n, "must be an IP address, with or without a port")
		}
	}
	r.nodePorts(doc.Get("nodePortAddresses").Items())

	detect := doc.Get("detectLocalMode")
	r.oneOf(detect, "ClusterCIDR", "NodeCIDR", "BridgeInterface", "InterfaceNamePrefix")
	key, needed := map[string]string{"BridgeInterface": "bridgeInterface", "InterfaceNamePrefix": "interfaceNamePrefix"}[detect.Value()]
	if needed && doc.Get("detectLocal", key).Absent() {
		r.Fault(detect, "needs detectLocal.%s", key)
	}
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

func (r review) address(n *tree.Node) {
	if !n.Absent() && !isAddress(n.Value()) {
		r.Fault(n, "must be an IP address")
	}
}

func (r review) subnet(n *tree.Node) {
	if _, err := netip.ParsePrefix(n.Value()); err != nil {
		r.Fault(n, "must be a subnet, such as 192.0.2.0/24")
	}
}

func (r review) nodePorts(items []*tree.Node) {
	words := []string{"primary"}
	if r.Minor >= 37 {
		words = append(words, "localhost", "all")
	}
	for _, n := range items {
		switch _, err := netip.ParsePrefix(n.Value()); {
		case err == nil:
		case !slices.Contains(words, n.Value()):
			r.Fault(n, "must be a subnet, or %s", strings.Join(words, ", "))
		case r.Minor < 37 && len(items) > 1:
			r.Fault(n, "must be the only entry")
		}
	}
}
