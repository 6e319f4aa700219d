package render

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/registry"
)

// DefaultHosts leads every registry's images to a flat replica, which knows them without their registry's name.
const DefaultHosts = CertsDir + "/_default/hosts.toml"

// Credentials are the secrets and files that spec.registry refers to.
type Credentials struct {
	// Passwords and CAs are by the address of an external registry.
	Passwords map[string]string
	CAs       map[string][]byte
	Local     string
}

const dockerHub = "docker.io"

// imageHost gives a server's name as images have it. People also know Docker Hub by the servers behind it.
func imageHost(address string) string {
	if address == "index.docker.io" || address == "registry-1.docker.io" {
		return dockerHub
	}
	return address
}

// External gives a server's entry, or the zero value.
func External(r clusterfile.Registry, address string) (found clusterfile.ExternalRegistry) {
	for _, e := range r.External {
		if e.Address == address {
			return e
		}
		if imageHost(e.Address) == imageHost(address) {
			found = e
		}
	}
	return found
}

// HostFiles gives the files that the settings alone ask of every host: containerd's hosts.toml files and the CAs that they
// name or, if containerd is not ours, kubelet's logins. Route gives the rest.
func (reg Registry) HostFiles(credentials Credentials) []File {
	if reg.cluster.Spec.Containerd.Existing {
		return reg.kubeletLogins(credentials)
	}
	files := hostsFiles{reg: reg, credentials: credentials}
	if reg.Name() == "" {
		return files.configured()
	}
	// Whatever the file says of the local registry's own name, routes are made from this.
	own := File{reg.OwnHosts(), 0o600, []byte(hostsHeading + files.local(""))}
	return append(lists.Filter(files.configured(), func(f File) bool { return f.Path != own.Path }), own)
}

// FlatHostFiles stands in for HostFiles and the routes as long as a replica may be flat.
func (reg Registry) FlatHostFiles(credentials Credentials) []File {
	files := hostsFiles{reg, credentials, true}
	return append(files.configured(), File{DefaultHosts, 0o600, []byte(hostsHeading + files.local(""))})
}

// OwnHosts is the file for images that name the local registry itself.
func (reg Registry) OwnHosts() string { return HostsFile(reg.Address()) }

// Route leads one registry's images to their place in the local registry. containerd tells a mirror which registry it means
// only in a query that distribution ignores, so each has a file. That is made from the content of OwnHosts, which has the
// login, so that a run with no password can add one.
func (reg Registry) Route(name string, own []byte) File {
	return File{HostsFile(name), 0o600, bytes.ReplaceAll(own, []byte(quote(reg.url(""))), []byte(quote(reg.url(name))))}
}

// previewFiles has the routes that the file alone tells: those of add-ons' images are missing.
func (reg Registry) previewFiles(credentials Credentials) []File {
	files := reg.HostFiles(credentials)
	if reg.Name() == "" {
		return files
	}
	own := files[len(files)-1].Data
	pulled := lists.Filter(reg.cluster.AllImages(nil), func(ref string) bool { return !artifacts.Built(ref) })
	for _, name := range registry.Registries(lists.Map(pulled, func(ref string) registry.Item { return registry.Item{Ref: ref} })) {
		if !slices.ContainsFunc(files, func(f File) bool { return f.Path == HostsFile(name) }) {
			files = append(files, reg.Route(name, own))
		}
	}
	return files
}

// url is where the local registry has one registry's repositories, or all that it has.
func (reg Registry) url(name string) string {
	if name == "" {
		return "https://" + reg.Address() + "/v2"
	}
	return reg.url("") + "/" + registry.Prefix(name)
}

// HostsFile is the first that containerd tries for a registry.
func HostsFile(address string) string { return hostsDir(address) + "/hosts.toml" }

// HostsDirs are the folders of which containerd takes the first that exists for a registry's settings.
func HostsDirs(address string) []string { return []string{hostsDir(address), CertsDir + "/" + address} }

func hostsDir(address string) string {
	if i := strings.LastIndex(address, ":"); i > 0 {
		address = address[:i] + "_" + address[i+1:] + "_"
	}
	return CertsDir + "/" + address
}

// KubeletLogins is where kubelet looks for logins that serve every pod.
func (reg Registry) KubeletLogins() string {
	return path.Join(reg.cluster.Spec.DataDirs.Kubelet, "config.json")
}

func (reg Registry) kubeletLogins(credentials Credentials) []File {
	type login struct {
		Auth string `json:"auth"`
	}
	r, logins := reg.cluster.Spec.Registry, map[string]login{}
	for _, entry := range r.External {
		name := imageHost(entry.Address)
		e := External(r, name)
		logins[name] = login{basic(e.Username, credentials.Passwords[e.Address])}
	}
	if len(logins) == 0 {
		return nil
	}
	data, _ := json.Marshal(map[string]map[string]login{"auths": logins}) // It holds only strings.
	return []File{{reg.KubeletLogins(), 0o600, append(data, '\n')}}
}

func basic(user, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}

const hostsHeading = "# Written by installer, from spec.registry.\n"

// hostsFiles writes TOML by hand, since containerd tries hosts in the order of their tables.
type hostsFiles struct {
	reg         Registry
	credentials Credentials
	flat        bool
}

// configured gives the files of the registries that mirrors and external name.
func (h hostsFiles) configured() (files []File) {
	r := h.reg.cluster.Spec.Registry
	names := lists.Map(r.Mirrors, func(m clusterfile.RegistryMirror) string { return m.Registry })
	for _, e := range r.External {
		names = append(names, e.Address, imageHost(e.Address))
		if e.CA != "" {
			files = append(files, File{caFile(e), 0o644, h.credentials.CAs[e.Address]})
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		files = append(files, File{HostsFile(name), 0o600, []byte(h.hosts(name))})
	}
	return files
}

func caFile(e clusterfile.ExternalRegistry) string {
	if e.CA == "" {
		return ""
	}
	return hostsDir(e.Address) + "/ca.crt"
}

func (h hostsFiles) hosts(name string) string {
	r, text := h.reg.cluster.Spec.Registry, hostsHeading
	own := External(r, name)
	if own.PlainHTTP {
		text += "server = " + quote("http://"+name) + "\n"
	}
	text += access("", caFile(own), own.Username, h.credentials.Passwords[own.Address])
	if r.Local.Enabled {
		text += h.local(name)
	}
	for _, m := range r.Mirrors {
		for _, base := range m.URLs {
			u, err := url.Parse(base)
			if err != nil || m.Registry != name {
				continue
			}
			// A path is a prefix of repositories, as in artifacts.mirrors.
			e := External(r, strings.ToLower(u.Host))
			text += mirror(u.Scheme+"://"+u.Host+"/v2"+u.Path, caFile(e), e.Username, h.credentials.Passwords[e.Address])
		}
	}
	return text
}

func (h hostsFiles) local(name string) string {
	if h.flat {
		name = ""
	}
	return mirror(h.reg.url(name), CAPath, h.reg.cluster.Spec.Registry.Local.Username, h.credentials.Local)
}

func mirror(base, ca, user, password string) string {
	table := "host." + quote(base)
	return fmt.Sprintf("\n[%s]\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = true\n", table) + access(table+".", ca, user, password)
}

// access gives a login as a header, which containerd sends to that server, to the token service that it names, and to no other.
// Kubelet's logins would be offered to every mirror, and those in config.toml are deprecated and need a restart.
func access(table, ca, user, password string) (text string) {
	if ca != "" {
		text = "ca = " + quote(ca) + "\n"
	}
	if user != "" {
		text += fmt.Sprintf("[%sheader]\nAuthorization = %s\n", table, quote("Basic "+basic(user, password)))
	}
	return text
}
