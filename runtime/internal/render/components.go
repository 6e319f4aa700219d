package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"sigs.k8s.io/yaml"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/checksum"
)

// Component is something that kubeadm or the installer makes from the settings, and makes again when they change.
type Component string

// The components of a host. Each has a stamp of its name there.
const (
	EtcdComponent         Component = "etcd"
	ControlPlaneComponent Component = "control-plane"
	KubeletComponent      Component = "kubelet-config"
	CertificatesComponent Component = "certificates"
)

// The components that live in the API. The cluster's record has their sums.
const (
	StoredComponent  Component = "kubeadm-config"
	DNSComponent     Component = "coredns"
	ProxyComponent   Component = "kube-proxy"
	FlannelComponent Component = "flannel"
)

// Sums has a value for each component, which changes whenever the component must be made again.
// It begins with the Kubernetes version, if the component follows that.
type Sums map[Component]string

// values maps the path of each value in some documents to that value.
type values map[string]string

const (
	clusterDocument = "ClusterConfiguration."
	kubeletDocument = "KubeletConfiguration."
	proxyDocument   = "KubeProxyConfiguration."
)

// HostSums gives the sums for a host of this role. Its name and addresses never change, so they do not count.
func (c *Cluster) HostSums(master bool) Sums {
	certificates := []string{clusterDocument + "certificateValidityPeriod"}
	flags := "JoinConfiguration.nodeRegistration.kubeletExtraArgs"
	sums := Sums{}
	if master {
		const etcd = clusterDocument + "etcd.local."
		flags = "InitConfiguration.nodeRegistration.kubeletExtraArgs"
		certificates = append(certificates, clusterDocument+"apiServer.certSANs", etcd+"serverCertSANs", etcd+"peerCertSANs")
		rest := c.flat.without(certificates...)
		// kubeadm's flags for etcd change with its minor. etcd's own version is read from its manifest.
		sums[EtcdComponent] = fmt.Sprintf("1.%d %s", c.Spec.Kubernetes.Minor, rest.sum(etcd))
		sums[ControlPlaneComponent] = c.Release.Kubernetes + " " + rest.without(etcd).sum(clusterDocument)
	}
	maps.DeleteFunc(sums, func(component Component, _ string) bool { return c.etcd().lacks(string(component)) })
	sums[KubeletComponent] = c.Release.Kubernetes + " " + c.flat.sum(kubeletDocument, flags)
	sums[CertificatesComponent] = c.flat.sum(certificates...)
	return sums
}

// SharedSums gives the sums of the components that this cluster has in its API.
func (c *Cluster) SharedSums() Sums {
	sums := Sums{
		StoredComponent: c.Release.Kubernetes + " " + c.flat.sum(clusterDocument, kubeletDocument),
		DNSComponent:    c.Release.Kubernetes + " " + c.Release.CoreDNSTag,
	}
	if c.Spec.Network.ProxyMode != clusterfile.NoProxy {
		sums[ProxyComponent] = c.Release.Kubernetes + " " + c.flat.sum(proxyDocument)
	}
	maps.Copy(sums, c.PodNetwork().Sums())
	return sums
}

var (
	secretName = regexp.MustCompile(`(?i)(password|secret|token|credentials?|\bauth|authorization|[-_.]key)\]?(\.value)?$`)
	urlLogin   = regexp.MustCompile(`://[^/@"\s]*@`)
)

// Diff lists the values that only an earlier cluster has, after "- ", and those that only this one has, after "+ ".
func (c *Cluster) Diff(earlier *Cluster) (lines []string) {
	both := maps.Clone(c.flat)
	maps.Copy(both, earlier.flat)
	for _, path := range slices.Sorted(maps.Keys(both)) {
		was, now := earlier.flat[path], c.flat[path]
		show := func(sign, value string) {
			if value != "" && secretName.MatchString(path) {
				value = "(hidden)"
			}
			if value != "" {
				lines = append(lines, sign+path+": "+urlLogin.ReplaceAllString(value, "://(hidden)@"))
			}
		}
		if was != now {
			show("- ", was)
			show("+ ", now)
		}
	}
	return append(lines, c.Documents.diff(earlier.Documents)...)
}

// flatten gives the settings of kubeadm's documents and of containerd, as a nameless host of each role would get them.
func (c *Cluster) flatten() (values, error) {
	flat := values{}
	for _, master := range []bool{true, false} {
		documents, err := c.Kubeadm().documents(view{Cluster: c, Node: Node{Master: master, IPs: clusterfile.Addresses{c.Spec.API.VIP}}})
		if err != nil {
			return nil, err
		}
		for _, text := range documents {
			var document table
			if err := yaml.Unmarshal(text, &document); err != nil {
				return nil, err
			}
			flat.add(fmt.Sprint(document["kind"]), document)
		}
	}
	var containerd table
	if err := toml.Unmarshal([]byte(c.Spec.Containerd.Config), &containerd); err != nil {
		return nil, fmt.Errorf("spec.containerd.config: %w", err)
	}
	flat.add("containerd", containerd)
	for _, pool := range c.Spec.Pools {
		if err := flat.addPool(pool); err != nil {
			return nil, err
		}
	}
	flat["network.policy"] = policySetting(c.Spec.Network)
	if floating := c.Spec.API.FloatingAddress; floating.IsValid() {
		flat["api.floatingAddress"] = quote(floating.String())
	}
	// What only kubeadm's own checks read is no setting of the cluster.
	const ignored = "Configuration.nodeRegistration.ignorePreflightErrors"
	return flat.without("Init"+ignored, "Join"+ignored), nil
}

func (s values) add(prefix string, t table) {
	for key, value := range t {
		path := prefix + "." + key
		items, _ := value.([]any)
		if inner, isTable := value.(table); isTable {
			s.add(path, inner)
		} else if !s.addNamed(path, items) {
			text, _ := json.Marshal(value) // It was decoded from YAML or TOML.
			s[path] = strings.TrimSpace(s[path] + " " + string(text))
		}
	}
}

// addNamed adds a list such as extraArgs by its entries' names, and says whether the list is of that kind.
func (s values) addNamed(path string, items []any) bool {
	for _, item := range items {
		if entry, _ := item.(table); entry["name"] == nil {
			return false
		}
	}
	for _, item := range items {
		entry, _ := item.(table)
		name := fmt.Sprintf("%s[%v]", path, entry["name"])
		delete(entry, "name")
		if len(entry) == 0 {
			entry["value"] = ""
		}
		s.add(name, entry)
	}
	return len(items) > 0
}

func below(path string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) })
}

func (s values) without(prefixes ...string) values {
	rest := maps.Clone(s)
	maps.DeleteFunc(rest, func(path, _ string) bool { return below(path, prefixes) })
	return rest
}

func (s values) sum(prefixes ...string) string {
	var all []byte
	for _, path := range slices.Sorted(maps.Keys(s)) {
		if below(path, prefixes) {
			all = fmt.Appendf(all, "%q %s\n", path, s[path])
		}
	}
	return checksum.Of(all)
}
