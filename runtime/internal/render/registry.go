package render

import (
	"encoding/base64"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/pkg/clusterfile"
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

func (v view) RegistryImage() string { return artifacts.Registry() }

func (v view) RegistryListener() string {
	return netip.AddrPortFrom(v.Node.IP(), vip.RegistryPort).String()
}

// HostNames are the names that lead to the masters.
func (v view) HostNames() string {
	return strings.TrimSpace(v.Spec.API.Domain + " " + v.Registry().Name())
}

// Replica gives the configuration and the static pod of a master's registry. A new certificate makes a new pod.
func (reg Registry) Replica(n Node, certificate []byte) Group {
	v := view{Cluster: reg.cluster, Node: n}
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

// Credentials are the secrets and files that spec.registry refers to.
type Credentials struct {
	// Passwords and CAs are by the address of an external registry.
	Passwords map[string]string
	CAs       map[string][]byte
	Local     string
}

// HostFiles gives containerd's hosts.toml files and the CAs that they name. They are the same on every host.
func (reg Registry) HostFiles(credentials Credentials) []File {
	r := reg.cluster.Spec.Registry
	var files []File
	var names []string
	for _, m := range r.Mirrors {
		names = append(names, m.Registry)
	}
	for _, e := range r.External {
		names = append(names, e.Address)
		if e.CA != "" {
			files = append(files, File{hostsDir(e.Address) + "/ca.crt", 0o644, credentials.CAs[e.Address]})
		}
	}
	if r.Local.Enabled {
		names = append(names, "_default")
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		files = append(files, File{hostsDir(name) + "/hosts.toml", 0o600, reg.hostsTOML(name, credentials)})
	}
	return files
}

// hostsDir is the first folder that containerd tries for a registry.
func hostsDir(address string) string {
	if i := strings.LastIndex(address, ":"); i > 0 {
		address = address[:i] + "_" + address[i+1:] + "_"
	}
	return CertsDir + "/" + address
}

func (reg Registry) external(address string) clusterfile.ExternalRegistry {
	all := reg.cluster.Spec.Registry.External
	if i := slices.IndexFunc(all, func(e clusterfile.ExternalRegistry) bool { return e.Address == address }); i >= 0 {
		return all[i]
	}
	return clusterfile.ExternalRegistry{}
}

// hostsTOML is written by hand, since containerd tries hosts in the order of their tables. Each login goes to its own host only.
func (reg Registry) hostsTOML(name string, credentials Credentials) []byte {
	var text strings.Builder
	access := func(table, ca, user, password string) {
		if ca != "" {
			fmt.Fprintf(&text, "ca = %s\n", quote(ca))
		}
		if user != "" {
			fmt.Fprintf(&text, "[%sheader]\nAuthorization = %s\n", table, quote("Basic "+base64.StdEncoding.EncodeToString([]byte(user+":"+password))))
		}
	}
	reach := func(table string, e clusterfile.ExternalRegistry) {
		ca := ""
		if e.CA != "" {
			ca = hostsDir(e.Address) + "/ca.crt"
		}
		access(table, ca, e.Username, credentials.Passwords[e.Address])
	}
	mirror := func(base string) (table string) {
		fmt.Fprintf(&text, "\n[host.%s]\ncapabilities = [\"pull\", \"resolve\"]\n", quote(base))
		return "host." + quote(base) + "."
	}

	text.WriteString("# Written by installer, from spec.registry.\n")
	own := reg.external(name)
	if own.PlainHTTP {
		fmt.Fprintf(&text, "server = %s\n", quote("http://"+name))
	}
	reach("", own)
	if local := reg.cluster.Spec.Registry.Local; local.Enabled {
		access(mirror("https://"+reg.Address()), Kubernetes+"pki/ca.crt", local.Username, credentials.Local)
	}
	for _, m := range reg.cluster.Spec.Registry.Mirrors {
		for _, base := range m.URLs {
			u, err := url.Parse(base)
			if err != nil || m.Registry != name {
				continue
			}
			// A path is a prefix of repositories, as in artifacts.mirrors.
			table := mirror(u.Scheme + "://" + u.Host + "/v2" + u.Path)
			text.WriteString("override_path = true\n")
			reach(table, reg.external(strings.ToLower(u.Host)))
		}
	}
	return []byte(text.String())
}
