package render

import (
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/artifacts"
)

// TokenDescription marks the bootstrap token that kubeadm makes and the installer revokes.
const TokenDescription = "made for kubeadm by installer"

// constants are what templates see that is the same in every cluster.
type constants struct{}

// view is what templates see.
type view struct {
	constants
	*Cluster
	Node         Node
	Local        *Local
	CAData       string
	VIPConfigSum string
	RegistrySum  string
	// Registration is a worker's nodeRegistration, as JSON.
	Registration string
}

type variable struct{ Name, Value string }

// Endpoint is the API's name and port on every host.
func (c *Cluster) Endpoint() string { return fmt.Sprintf("%s:%d", c.Spec.API.Domain, APIPort) }

// VIPDir holds the VIP pod's list of masters.
func (c *Cluster) VIPDir() string { return path.Join(c.Spec.DataDirs.Installer, "vip") }

// PublicServer is the API's URL for people outside the cluster, if the file names one.
func (c *Cluster) PublicServer() string {
	if c.Spec.API.PublicAddress == "" {
		return ""
	}
	return "https://" + net.JoinHostPort(c.public())
}

func (c *Cluster) public() (host, port string) {
	host, port, err := net.SplitHostPort(c.Spec.API.PublicAddress)
	if err != nil {
		return strings.Trim(c.Spec.API.PublicAddress, "[]"), fmt.Sprint(APIPort)
	}
	return host, port
}

// SANs are the names that every API server's certificate holds besides its own.
func (c *Cluster) SANs() []string {
	sans := append([]string{c.Spec.API.VIP.String(), "localhost", "127.0.0.1", "::1"}, c.Spec.API.ExtraSANs...)
	if host, _ := c.public(); host != "" {
		sans = append(sans, host)
	}
	if floating := c.Spec.API.FloatingAddress; floating.IsValid() {
		sans = append(sans, floating.String())
	}
	slices.Sort(sans)
	return slices.Compact(sans)
}

// APIAddress is where the API's name leads on this host.
func (v view) APIAddress() string {
	if v.Node.Master {
		return v.Node.IP().String()
	}
	return v.Spec.API.VIP.String()
}

func (constants) TokenDescription() string { return TokenDescription }
func (constants) VIPImage() string         { return artifacts.VIPImage() }
func (constants) FlannelImage() string     { return artifacts.Flannel() }
func (v view) Ignored() []string           { return KubeadmIgnores(v.Spec.Preflight.Ignore) }
func (v view) IPv6() bool                  { return slices.ContainsFunc(v.Node.IPs, netip.Addr.Is6) }

func (v view) VIPPrefix() string {
	return netip.PrefixFrom(v.Spec.API.VIP, v.Spec.API.VIP.BitLen()).String()
}

// IPVS says whether the host should load IPVS if its kernel has it.
func (v view) IPVS() bool {
	return v.Spec.Network.ProxyMode == "ipvs" || !v.Node.Master && v.Spec.API.VIPMode != "nftables"
}

func (v view) Modules() []string {
	modules := []string{"overlay", "br_netfilter", "nf_conntrack"}
	if v.IPVS() {
		modules = append(modules, "ip_vs", "ip_vs_rr", "ip_vs_wrr", "ip_vs_sh")
	}
	return modules
}

// ServiceRoutes pairs each Service subnet with the node's address in its family.
func (v view) ServiceRoutes() []string {
	var routes []string
	for _, subnet := range v.Spec.Network.ServiceSubnet {
		for _, ip := range v.Node.IPs {
			if ip.Is4() == subnet.Addr().Is4() {
				routes = append(routes, subnet.String()+"@"+ip.String())
			}
		}
	}
	return routes
}

// Resolver is the host's own resolv.conf for pods, unless the user chose one for all.
func (v view) Resolver() string {
	if v.Pool().Effective.ResolvConf != nil {
		return ""
	}
	return v.Node.Resolver
}

// ProxyVariables is the environment in which containerd pulls images.
// NO_PROXY names the node's network rather than each host, or a join would restart containerd everywhere.
func (v view) ProxyVariables() []variable {
	proxy := v.Spec.Proxy
	if proxy.HTTP == "" && proxy.HTTPS == "" {
		return nil
	}
	direct := slices.Concat([]string{
		"localhost", "127.0.0.1", "::1", v.Node.Name, v.Node.IPs.String(), v.Spec.API.Domain, v.Spec.API.VIP.String(),
		v.Spec.Network.PodSubnet.String(), v.Spec.Network.ServiceSubnet.String(), ".svc", "." + v.Spec.Network.DNSDomain,
	}, SubnetNames(v.Node.Networks), proxy.NoProxy)
	return []variable{{"HTTP_PROXY", proxy.HTTP}, {"HTTPS_PROXY", proxy.HTTPS}, {"NO_PROXY", strings.Join(direct, ",")}}
}

// KubeletServer is a master's own API server, or for a worker the VIP.
func (v view) KubeletServer() string {
	if v.Node.Master {
		return apiURL(v.Node.IP())
	}
	return "https://" + v.Endpoint()
}
