package overlay

import (
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// Site is what the Cluster document says, as far as kubeadm's documents can repeat it or depend on it.
type Site struct {
	Minor, Patch int

	MasterIPs, NodeIPs []netip.Addr
	Names              []string
	HasWorkers         bool

	VIP                       netip.Addr
	PublicAddress             string
	PodSubnets, ServiceRanges []netip.Prefix
	ProxyMode                 string

	KubeletDir, EtcdDir, EtcdTag string
	// HasRegistry says that hosts can pull the system's images from within the site.
	HasRegistry bool
}

// agreement says whether a value asks for what the cluster gets anyway.
type agreement func(value *tree.Node, s Site) bool

func is(values ...string) agreement {
	return func(value *tree.Node, _ Site) bool { return slices.Contains(values, value.Value()) }
}

func isPath(want func(Site) string) agreement {
	return func(value *tree.Node, s Site) bool { return path.Clean(value.Value()) == want(s) }
}

func isContainerdSocket(value *tree.Node, _ Site) bool {
	socket := strings.TrimPrefix(strings.TrimPrefix(value.Value(), "unix://"), "/var")
	return socket == "/run/containerd/containerd.sock"
}

// isAmong reports whether each address of a comma list is known, or leaves the choice to the host.
func isAmong(list string, known []netip.Addr) bool {
	for text := range strings.SplitSeq(list, ",") {
		ip, err := netip.ParseAddr(strings.TrimSpace(text))
		if err != nil || !ip.IsUnspecified() && !slices.Contains(known, ip) {
			return false
		}
	}
	return true
}

func isMasterIP(value *tree.Node, s Site) bool { return isAmong(value.Value(), s.MasterIPs) }

func isHostIP(value *tree.Node, s Site) bool {
	return isAmong(value.Value(), slices.Concat(s.MasterIPs, s.NodeIPs))
}

func isHostName(value *tree.Node, s Site) bool {
	return !value.Absent() && slices.Contains(s.Names, value.Value())
}

func isSubnets(want func(Site) []netip.Prefix) agreement {
	return func(value *tree.Node, s Site) bool {
		return slices.EqualFunc(strings.Split(value.Value(), ","), want(s), func(text string, p netip.Prefix) bool {
			given, err := netip.ParsePrefix(strings.TrimSpace(text))
			return err == nil && given.Masked() == p
		})
	}
}

func isEtcdTag(value *tree.Node, s Site) bool { return value.Value() == s.EtcdTag }

// isFirstMastersTaints holds for kubeadm's own taint where there are workers, and for none where there are not.
func isFirstMastersTaints(value *tree.Node, s Site) bool {
	if !value.Is(tree.List) || len(value.Kids) == 0 {
		return value.Is(tree.List) && !s.HasWorkers
	}
	return s.HasWorkers && !slices.ContainsFunc(value.Kids, func(taint *tree.Node) bool {
		return taint.Get("key").Value() != "node-role.kubernetes.io/control-plane" || taint.Get("effect").Value() != "NoSchedule"
	})
}

func isEmptyList(value *tree.Node, _ Site) bool { return value.Is(tree.List) && len(value.Kids) == 0 }

func isProxyOff(value *tree.Node, s Site) bool {
	return value.Value() == "false" || s.ProxyMode == "none"
}

func skipsOnlyTheProxy(value *tree.Node, s Site) bool {
	phases := value.Items()
	return s.ProxyMode == "none" && len(phases) == 1 && phases[0].Value() == "addon/kube-proxy"
}

func splitEndpoint(endpoint string) (host, port string) {
	host, port, err := net.SplitHostPort(endpoint)
	if err != nil {
		return strings.Trim(endpoint, "[]"), "6443"
	}
	return host, port
}

// isDomain reports whether an endpoint can be spec.api.domain.
func isDomain(endpoint string) bool {
	host, port := splitEndpoint(endpoint)
	_, err := netip.ParseAddr(host)
	return err != nil && port == "6443"
}

// isAPIAddress reports whether the API answers at an endpoint, with a certificate for it.
func isAPIAddress(value *tree.Node, s Site) bool {
	host, port := splitEndpoint(value.Value())
	if publicHost, publicPort := splitEndpoint(s.PublicAddress); host != "" && strings.EqualFold(host, publicHost) && port == publicPort {
		return true
	}
	ip, err := netip.ParseAddr(host)
	return err == nil && port == "6443" && (ip == s.VIP || slices.Contains(s.MasterIPs, ip))
}
