package adopt

import (
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/render"
)

// lvscare is the static pod with which sealos and sealer lead a worker to the masters. The zero value is none.
type lvscare struct {
	file string
	vip  netip.Addr
}

// lvscare passes over one that serves another port, as sealer's does for its registry.
func (h *Host) lvscare() lvscare {
	for _, file := range h.staticPods() {
		m, err := h.manifest(file)
		if err != nil || h.Master() || !slices.ContainsFunc(m.words(), func(word string) bool { return path.Base(word) == "lvscare" }) {
			continue
		}
		if service, err := netip.ParseAddrPort(m.flags().last("vs")); err == nil && service.Port() == render.APIPort {
			return lvscare{file, service.Addr()}
		}
	}
	return lvscare{}
}

// describeVIP keeps lvscare's address, so that no worker loses the API in between.
func describeVIP(d *draft) {
	served := lists.Filter(d.hosts, func(h *Host) bool { return h.lvscare().file != "" })
	if len(served) > 0 {
		d.same("lvscare's address", lists.Map(served, func(h *Host) string { return h.lvscare().vip.String() }))
		d.spec.API.VIP = served[0].lvscare().vip
		d.found("VIP: lvscare at %s, whose place the installer's takes", d.spec.API.VIP)
	}
}

// reportLeftovers tells of what the tool that built the cluster has left, and the installer does not change.
func reportLeftovers(d *draft) {
	images := slices.Clone(d.api.Images)
	for _, h := range d.hosts {
		if !h.Master() && len(h.Kubeconfigs) > 0 {
			d.warn("%s is a worker, and holds a kubeconfig with its key: %s\n  delete it; if it is an admin's and may have leaked, afterwards run: installer rotate ca",
				h.Label(), lists.Join(h.Kubeconfigs))
		}
		images = append(images, h.Containerd.Images...)
	}
	private := lists.Filter(lists.Union(images), func(ref string) bool {
		registry, _, _ := strings.Cut(ref, "/")
		name, _, _ := strings.Cut(registry, ":")
		return (name == "sealos.hub" || name == "sea.hub") && !strings.Contains(ref, "@")
	})
	if len(private) > 0 {
		d.warn("these images come only from the registry of sealos or sealer, which the installer neither runs nor backs up: %s\n"+
			"  push them to a registry of yours before you delete the host that has it, or join a host that needs them", lists.Some(private, 30))
	}
	if repository := d.stored.take("imageRepository"); repository != "" && repository != "registry.k8s.io" && d.spec.Artifacts.Mirrors["registry.k8s.io"] == "" && d.spec.Artifacts.Bundle == "" {
		d.warn("kubeadm took its images from %s, and apply brings the official ones; if this machine cannot reach those, set spec.artifacts.mirrors", repository)
	}
}
