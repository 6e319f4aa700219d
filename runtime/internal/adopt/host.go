// Package adopt describes a cluster that kubeadm built, from what its hosts and its API hold: as a Clusterfile, or as the
// reasons why the installer cannot run it. It does no I/O.
package adopt

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/installer/installer/internal/printable"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Host is one machine, as survey.sh tells of it.
type Host struct {
	// Spec is how SSH reaches it, and Node its object in the API.
	Spec clusterfile.Host
	Node snapshot.Node

	Hostname  string
	Addresses []netip.Addr
	// Files holds those that exist, by path.
	Files map[string][]byte
	// Kubelet is the command line of the one that runs.
	Kubelet    []string
	Containerd Containerd
	// DropIns are systemd's, for both units. OwnFiles are further settings of containerd, and Kubeconfigs hold a private key.
	DropIns, OwnFiles, Kubeconfigs []string
}

// Containerd is the one that runs on a host. It is the zero value if none does.
type Containerd struct {
	Args    []string
	Version string
	// Unit is systemd's file for it.
	Unit []byte
	// Defaults is the config that it has with no file, and Settings the one that it has now.
	Defaults, Settings []byte
	Images             []string
	// Tenants use it besides Kubernetes.
	Tenants []string
}

// Read adds what survey.sh printed. An answer that is cut short is an error, never a host with less on it.
func (h *Host) Read(out []byte) error {
	text, complete := strings.CutSuffix("\n"+printable.Clean(string(out)), "\nend\n")
	if !complete {
		return errors.New("its answer was cut short")
	}
	if h.Files == nil {
		h.Files = map[string][]byte{}
	}
	var damage error
	blob := func(word string) []byte {
		data, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(word, "-"))
		damage = cmp.Or(damage, err)
		return append([]byte{}, data...)
	}
	args := func(word string) []string {
		return strings.Split(strings.TrimSuffix(string(blob(word)), "\x00"), "\x00")
	}
	lists := map[string]*[]string{
		"drop-in": &h.DropIns, "own-file": &h.OwnFiles, "kubeconfig": &h.Kubeconfigs, "image": &h.Containerd.Images, "tenant": &h.Containerd.Tenants,
	}
	for line := range strings.SplitSeq(text, "\n") {
		switch key, value, _ := strings.Cut(line, " "); key {
		case "hostname":
			h.Hostname = strings.ToLower(value)
		case "address":
			if ip, err := netip.ParseAddr(value); err == nil {
				h.Addresses = append(h.Addresses, ip)
			}
		case "file":
			content, path, _ := strings.Cut(value, " ")
			h.Files[path] = blob(content)
		case "kubelet-args":
			h.Kubelet = args(value)
		case "containerd-args":
			h.Containerd.Args = args(value)
		case "containerd-version":
			h.Containerd.Version = release.FindString(value[strings.LastIndex(value, "containerd")+1:])
		case "containerd-unit":
			h.Containerd.Unit = blob(value)
		case "containerd-defaults":
			h.Containerd.Defaults = blob(value)
		case "containerd-settings":
			h.Containerd.Settings = blob(value)
		default:
			if list := lists[key]; list != nil {
				*list = append(*list, value)
			}
		}
	}
	return damage
}

// Name is the one under which its kubelet registers.
func (h *Host) Name() string {
	return cmp.Or(strings.ToLower(parseFlags(h.Kubelet).last("hostname-override")), h.Hostname)
}

// Is says whether the host is that of the Node.
func (h *Host) Is(node snapshot.Node) bool {
	return h.Name() == node.Name && len(node.IPs) > 0 && slices.Contains(h.Addresses, node.IPs[0])
}

// Master says that it runs an API server.
func (h *Host) Master() bool { return h.Files[render.APIManifest] != nil }

// Label names the host for people.
func (h *Host) Label() string { return snapshot.Label(h.Name(), h.Spec.ID()) }

// APIAddress is where a master's API server listens.
func (h *Host) APIAddress() netip.Addr {
	m, err := h.manifest(render.APIManifest)
	if err != nil {
		return netip.Addr{}
	}
	ip, _ := netip.ParseAddr(m.flags().last("advertise-address")) // At none, it does not answer.
	return ip
}

func (h *Host) ip() netip.Addr { return h.Node.IPs[0] }
