package render

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
)

// Where containerd learns of registries, and the local registry's own files on a master.
const (
	CertsDir         = "/etc/containerd/certs.d"
	RegistryManifest = Kubernetes + "manifests/installer-registry.yaml"
	RegistryConfig   = "/etc/installer/registry/config.yaml"
	RegistryCert     = "/etc/installer/registry/tls.crt"
	RegistryKey      = "/etc/installer/registry/tls.key"
	RegistryLogins   = "/etc/installer/registry/htpasswd"
)

// RegistryProgram is a master's replica.
const RegistryProgram Program = "installer-registry"

// Registry renders what spec.registry asks for.
type Registry struct{ cluster *Cluster }

// Registry gives the cluster's.
func (c *Cluster) Registry() Registry { return Registry{c} }

// Name is the local registry's name on every host, or "" if there is none. It leads where the API's name does.
func (reg Registry) Name() string {
	if !reg.cluster.Spec.Registry.Local.Enabled {
		return ""
	}
	return "registry." + reg.cluster.Spec.Network.DNSDomain
}

// Address is the name with its port.
func (reg Registry) Address() string {
	return fmt.Sprintf("%s:%d", reg.Name(), vip.RegistryPort)
}

// Dir holds a master's replica.
func (reg Registry) Dir() string { return path.Join(reg.cluster.Spec.DataDirs.Installer, "registry") }

func (v view) RegistryImage() string { return artifacts.Registry(v.Release.RegistryTag) }

// RegistryTraces says that the image would send traces to a port of the host, unless told not to.
func (v view) RegistryTraces() bool { return !artifacts.Older(v.Release.RegistryTag, "3.0.0") }

func (v view) RegistryListener() string {
	return netip.AddrPortFrom(v.Node.IP(), vip.RegistryPort).String()
}

// HostNames are the names that lead to the masters.
func (v view) HostNames() string {
	return strings.TrimSpace(v.Spec.API.Domain + " " + v.Registry().Name())
}

// Replica gives the configuration and the static pod of a master's registry. A new certificate makes a new pod.
func (reg Registry) Replica(n Node, tag string, certificate []byte) Group {
	tagged := *reg.cluster
	tagged.Release.RegistryTag = tag
	v := view{Cluster: &tagged, Node: n}
	config := expand("host/registry.yaml", v)
	v.RegistrySum = checksum.Of(slices.Concat(config, certificate))
	return Group{Name: "registry", Files: []File{{RegistryConfig, 0o644, config}, {RegistryManifest, 0o644, expand("manifests/registry.yaml", v)}}}
}

// Placeholders replaces what add-ons may ask about the cluster.
func (c *Cluster) Placeholders() *strings.Replacer {
	return strings.NewReplacer(
		"${INSTALLER_API_HOST}", c.Spec.API.Domain, "${INSTALLER_API_PORT}", fmt.Sprint(APIPort),
		"${INSTALLER_POD_SUBNET}", c.Spec.Network.PodSubnet.String(), "${INSTALLER_SERVICE_SUBNET}", c.Spec.Network.ServiceSubnet.String(),
		"${INSTALLER_DNS_DOMAIN}", c.Spec.Network.DNSDomain,
	)
}
