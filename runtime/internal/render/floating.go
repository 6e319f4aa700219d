package render

import (
	"net/netip"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/checksum"
)

// What holds the floating address: a static pod on each master, and the objects with which they claim it.
const (
	FloatingManifest            = Kubernetes + "manifests/installer-floating.yaml"
	FloatingConfig              = own + "/floating/config.json"
	FloatingProgram   Program   = "installer-floating"
	FloatingComponent Component = "floating-address"
)

// Floating renders what api.floatingAddress asks for.
type Floating struct{ cluster *Cluster }

// FloatingOf gives the cluster's.
func FloatingOf(c *Cluster) Floating { return Floating{c} }

// Address is not valid if the cluster has none.
func (f Floating) Address() netip.Addr { return f.cluster.Spec.API.FloatingAddress }

// Server is the API's URL at the address, if there is one.
func (f Floating) Server() string {
	if !f.Address().IsValid() {
		return ""
	}
	return apiURL(f.Address())
}

// Pod gives a master's files, the manifest last, and the sum that tells their pod from an earlier one.
func (f Floating) Pod(n Node) (files []File, sum string) {
	if !f.Address().IsValid() {
		return nil, ""
	}
	config := FloatingSettings(n, f.Address())
	sum = checksum.Of(append([]byte(vip.Version), config.Data...))
	return []File{config, {FloatingManifest, 0o600, expand("manifests/floating.yaml", view{Cluster: f.cluster, Node: n, VIPConfigSum: sum})}}, sum
}

// FloatingSettings is the config of a master's pod.
func FloatingSettings(n Node, address netip.Addr) File {
	settings := vip.Floating{Format: vip.Format, Address: address, Node: n.Name, API: netip.AddrPortFrom(n.IP(), APIPort), CA: Kubernetes + "pki/ca"}
	return File{FloatingConfig, 0o644, indented(settings)}
}

// Claim gives the objects.
func (f Floating) Claim() []byte {
	return expand("manifests/floating-claim.yaml", f.Address().String())
}
