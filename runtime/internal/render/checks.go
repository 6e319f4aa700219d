package render

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"sigs.k8s.io/yaml"

	"github.com/installer/installer/pkg/clusterfile"
)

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

// KubeletSettings holds the fields of the user's KubeletConfiguration that change a host's files or a preflight check.
type KubeletSettings struct {
	FailCgroupV1 *bool   `json:"failCgroupV1"`
	FailSwapOn   *bool   `json:"failSwapOn"`
	ResolvConf   *string `json:"resolvConf"`

	MaxParallelImagePulls int   `json:"maxParallelImagePulls"`
	SerializeImagePulls   *bool `json:"serializeImagePulls"`

	ServerTLSBootstrap *bool                      `json:"serverTLSBootstrap"`
	TLSCertFile        string                     `json:"tlsCertFile"`
	KubeReserved       map[string]json.RawMessage `json:"kubeReserved"`
	SystemReserved     map[string]json.RawMessage `json:"systemReserved"`
	ReservedSystemCPUs string                     `json:"reservedSystemCPUs"`
}

// ReadKubeletSettings gives the fields that the user has set for the hosts of a pool, or with no name for those in none.
func ReadKubeletSettings(cluster *clusterfile.Cluster, pool string) (k KubeletSettings, err error) {
	own, _ := cluster.Spec.Pool(pool)
	merged, err := cluster.Merge([]byte("kind: KubeletConfiguration"))
	if err == nil {
		merged, err = own.Kubelet.Merge(merged)
	}
	if err == nil {
		err = yaml.Unmarshal(merged, &k)
	}
	return k, err
}

// reserves says that the user has chosen what hosts keep from their pods.
func (k KubeletSettings) reserves() bool {
	return k.KubeReserved != nil || k.SystemReserved != nil || k.ReservedSystemCPUs != ""
}
