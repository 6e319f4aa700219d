package preflight

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/render"
)

// port is written as firewalls write it: 6443/tcp.
type port string

const (
	apiPort        port = "6443/tcp"
	etcdClientPort port = "2379/tcp"
	etcdPeerPort   port = "2380/tcp"
	kubeletPort    port = "10250/tcp"
)

func (p port) number() string {
	number, _, _ := strings.Cut(string(p), "/")
	return number
}

// etcdNeeds is what a host must have for its own etcd, if it runs one.
type etcdNeeds struct {
	shared, local []port
	dirs          []dataDir
}

func needsOfEtcd(spec clusterfile.Spec, master bool) etcdNeeds {
	if !master {
		return etcdNeeds{}
	}
	layout := render.EtcdLayoutOf(spec)
	tcp := func(number int) port { return port(fmt.Sprintf("%d/tcp", number)) }
	dir := func(path string) dataDir { return dataDir{"etcd", path, 512 * mib, false} }
	return etcdNeeds{lists.Map(layout.Ports, tcp), lists.Map(layout.LocalPorts, tcp), lists.Map(layout.DataDirs, dir)}
}

// sharedPorts are those that other hosts connect to.
func sharedPorts(spec clusterfile.Spec, master bool) []port {
	var ports []port
	if master {
		ports = append(ports, apiPort)
	}
	ports = append(append(ports, needsOfEtcd(spec, master).shared...), kubeletPort)
	if p := flannelPort(spec); p != "" {
		ports = append(ports, p)
	}
	return ports
}

// registryPorts are not among the shared ones, which are tried: a live master may be yet to get its registry.
func registryPorts(spec clusterfile.Spec, master bool) []port {
	if master && spec.Registry.Local.Enabled {
		return []port{port(fmt.Sprintf("%d/tcp", vip.RegistryPort))}
	}
	return nil
}

// boundPorts are all that the cluster's programs listen on.
func boundPorts(spec clusterfile.Spec, master bool) []port {
	ports := append(sharedPorts(spec, master), "10248/tcp", "10249/tcp", "10256/tcp")
	ports = append(ports, needsOfEtcd(spec, master).local...)
	if master {
		return append(append(ports, registryPorts(spec, master)...), "10257/tcp", "10259/tcp")
	}
	if spec.API.VIPMetrics.IsValid() {
		ports = append(ports, port(fmt.Sprintf("%d/tcp", spec.API.VIPMetrics.Port())))
	}
	return ports
}

func subnets(spec clusterfile.Spec) []netip.Prefix {
	return slices.Concat([]netip.Prefix(spec.Network.PodSubnet), []netip.Prefix(spec.Network.ServiceSubnet))
}

// openings is what `firewall.sh missing` looks for.
func openings(spec clusterfile.Spec, master bool) []string {
	args := words(append(sharedPorts(spec, master), registryPorts(spec, master)...))
	for _, subnet := range subnets(spec) {
		args = append(args, subnet.Masked().String())
	}
	return args
}

func words(ports []port) []string {
	var all []string
	for _, p := range ports {
		all = append(all, string(p))
	}
	return all
}

func (s *survey) ignores(check string) bool {
	return slices.Contains(s.spec.Preflight.Ignore, check)
}

// waives says whether the user lets kubeadm's check of that name pass, so that our copy of it must too.
func (s *survey) waives(kubeadmCheck string) bool {
	return slices.ContainsFunc(render.KubeadmIgnores(s.spec.Preflight.Ignore), func(name string) bool {
		return strings.EqualFold(name, kubeadmCheck)
	})
}

const defaultResolvConf = "/etc/resolv.conf"

func (h *subject) resolvConf() string {
	if h.kubelet.ResolvConf == nil {
		return defaultResolvConf
	}
	return *h.kubelet.ResolvConf
}
