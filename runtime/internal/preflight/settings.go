package preflight

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"sigs.k8s.io/yaml"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/pkg/clusterfile"
)

// port is written as firewalls write it: 6443/tcp.
type port string

const (
	apiPort        port = "6443/tcp"
	etcdClientPort port = "2379/tcp"
	etcdPeerPort   port = "2380/tcp"
	kubeletPort    port = "10250/tcp"
	vxlanPort      port = "8472/udp"
)

func (p port) number() string {
	number, _, _ := strings.Cut(string(p), "/")
	return number
}

func runsEtcd(spec clusterfile.Spec, master bool) bool {
	return master && !spec.Etcd.External.Enabled()
}

// sharedPorts are those that other hosts connect to.
func sharedPorts(spec clusterfile.Spec, master bool) []port {
	var ports []port
	if master {
		ports = append(ports, apiPort)
	}
	if runsEtcd(spec, master) {
		ports = append(ports, etcdClientPort, etcdPeerPort)
	}
	ports = append(ports, kubeletPort)
	if spec.Network.CNI == clusterfile.Flannel {
		ports = append(ports, vxlanPort)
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
	if runsEtcd(spec, master) {
		ports = append(ports, "2381/tcp")
	}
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

// FirewallArgs returns the arguments for `firewall.sh open`. Add "interface=NAME" for the
// interface that holds the node's address; without it, firewalld's default zone is opened.
func FirewallArgs(cluster *clusterfile.Cluster, master bool) []string {
	return openings(cluster.Spec, master)
}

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

// KubeadmIgnores turns spec.preflight.ignore into kubeadm's ignorePreflightErrors.
// Names that start in upper case are kubeadm's own and pass as they are.
func KubeadmIgnores(ignore []string) []string {
	ours := map[string][]string{
		"cpu":      {"NumCPU"},
		"memory":   {"Mem"},
		"programs": {"FileExisting-losetup", "FileExisting-mount", "FileExisting-cp"},
		"kernel":   {"SystemVerification"},
		"cgroups":  {"SystemVerification"},
		"swap":     {"Swap"},
		"ports":    {"Port-6443", "Port-2379", "Port-2380", "Port-10250", "Port-10257", "Port-10259"},
		"proxy":    {"HTTPProxy", "HTTPProxyCIDR"},
		"firewall": {"Firewalld"},
		"runtime":  {"ContainerRuntimeVersion"},
		"etcd":     {"ExternalEtcdVersion"},
	}
	var all []string
	for _, name := range ignore {
		theirs := ours[name]
		if strings.IndexFunc(name, unicode.IsUpper) == 0 {
			theirs = []string{name}
		}
		for _, name := range theirs {
			if !slices.Contains(all, name) {
				all = append(all, name)
			}
		}
	}
	return all
}

func (s *survey) ignores(check string) bool {
	return slices.Contains(s.spec.Preflight.Ignore, check)
}

// waives says whether the user lets kubeadm's check of that name pass, so that our copy of it must too.
func (s *survey) waives(kubeadmCheck string) bool {
	return slices.ContainsFunc(KubeadmIgnores(s.spec.Preflight.Ignore), func(name string) bool {
		return strings.EqualFold(name, kubeadmCheck)
	})
}

// Kubelet holds the fields of the user's KubeletConfiguration that change a verdict or a host's files.
type Kubelet struct {
	FailCgroupV1 *bool   `json:"failCgroupV1"`
	FailSwapOn   *bool   `json:"failSwapOn"`
	ResolvConf   *string `json:"resolvConf"`
}

// ReadKubelet gives the fields that the user has set.
func ReadKubelet(cluster *clusterfile.Cluster) (k Kubelet, err error) {
	merged, err := cluster.Merge([]byte("kind: KubeletConfiguration"))
	if err == nil {
		err = yaml.Unmarshal(merged, &k)
	}
	return k, err
}

const defaultResolvConf = "/etc/resolv.conf"

func (k Kubelet) resolvConf() string {
	if k.ResolvConf == nil {
		return defaultResolvConf
	}
	return *k.ResolvConf
}
