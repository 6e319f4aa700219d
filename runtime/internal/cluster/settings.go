package cluster

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
)

// Use makes these the settings of the view.
func (c *View) Use(settings *clusterfile.Cluster) (err error) {
	c.Settings = settings
	if c.Files, err = render.New(settings); err != nil {
		return err
	}
	c.sums = map[bool]render.Sums{true: c.Files.HostSums(true), false: c.Files.HostSums(false)}
	return nil
}

// FileSettings are the file's, with the members that it has dropped: those stay until they are removed.
func (c *View) FileSettings() *clusterfile.Cluster {
	settings := *c.File
	if live := c.Snap.Live; live != nil {
		settings.Spec.Masters = c.WithDropped(c.File.Spec.Masters, live.Spec.Masters)
		settings.Spec.Nodes = c.WithDropped(c.File.Spec.Nodes, live.Spec.Nodes)
	}
	return &settings
}

// LiveSettings are the cluster's own, apart from the hosts and what is about this machine and this run.
func (c *View) LiveSettings() *clusterfile.Cluster {
	file := c.FileSettings()
	if c.Snap.Live == nil {
		return file
	}
	settings := c.StoredSettings()
	now, was := file.Spec, &settings.Spec
	was.SSH, was.Proxy, was.Artifacts, was.Preflight, was.Masters, was.Nodes = now.SSH, now.Proxy, now.Artifacts, now.Preflight, now.Masters, now.Nodes
	return settings
}

// StoredSettings are the record's. The passwords in containerd's config, which it leaves out, are put back if all else there is the file's.
func (c *View) StoredSettings() *clusterfile.Cluster {
	live, asked := *c.Snap.Live, c.File.Spec.Containerd.Config
	if asked == live.Spec.Containerd.Config {
		return &live
	}
	// A record may be of a release that left out less.
	if wanted, ok := storedContainerd(c.File); ok {
		if held, _ := storedContainerd(&live); held == wanted {
			live.Spec.Containerd.Config = asked
		}
	}
	return &live
}

// storedContainerd gives containerd's config as a record keeps it. Settings that cannot be stored fail where they are saved.
func storedContainerd(c *clusterfile.Cluster) (string, bool) {
	text, err := c.Marshal()
	if err != nil {
		return "", false
	}
	stored, err := (&record.Cluster{Clusterfile: string(text)}).Live()
	if err != nil {
		return "", false
	}
	return stored.Spec.Containerd.Config, true
}

// WithDropped adds to the listed hosts those of live that the file has nowhere.
func (c *View) WithDropped(listed, live []clusterfile.Host) []clusterfile.Host {
	ids := map[string]bool{}
	for _, h := range slices.Concat(c.File.Spec.Masters, c.File.Spec.Nodes) {
		ids[h.ID()] = true
	}
	return slices.Concat(listed, lists.Filter(live, func(h clusterfile.Host) bool { return !ids[h.ID()] }))
}

// FixedChanges names each setting that the file changes and a live cluster does not take.
func (c *View) FixedChanges() (reasons refusal.Reasons) {
	was, now := c.Snap.Live.Spec, c.File.Spec
	reasons = slices.Concat(
		fixed("network.podSubnet", was.Network.PodSubnet, now.Network.PodSubnet),
		fixed("network.serviceSubnet", was.Network.ServiceSubnet, now.Network.ServiceSubnet),
		fixed("network.dnsDomain", was.Network.DNSDomain, now.Network.DNSDomain),
		fixed("network.cni", was.Network.CNI, now.Network.CNI),
		fixed("api.domain", was.API.Domain, now.API.Domain),
		fixed("api.vip", was.API.VIP, now.API.VIP),
		fixed("dataDirs.containerd", was.DataDirs.Containerd, now.DataDirs.Containerd),
		fixed("dataDirs.kubelet", was.DataDirs.Kubelet, now.DataDirs.Kubelet),
		fixed("dataDirs.etcd", was.DataDirs.Etcd, now.DataDirs.Etcd),
		fixed("dataDirs.installer", was.DataDirs.Installer, now.DataDirs.Installer),
		fixed("containerd.existing", was.Containerd.Existing, now.Containerd.Existing),
		fixed("certificates.keyType", was.Certificates.KeyType, now.Certificates.KeyType),
		fixed("certificates.caLifetime", was.Certificates.CALifetime, now.Certificates.CALifetime),
	)
	// Hosts with different tunnels cannot reach each other's pods, so no rollout of these would be safe.
	switch was, now := was.Network.FlannelInUse(), now.Network.FlannelInUse(); {
	case was.Backend == "" || now.Backend == "":
	case was.Backend != now.Backend:
		reasons = append(reasons, fixed("network.flannel.backend", was.Backend, now.Backend)...)
	default:
		reasons = append(reasons, fixed("network.flannel.port", was.Port, now.Port)...)
	}
	if was.Network.ProxyMode == clusterfile.NoProxy || now.Network.ProxyMode == clusterfile.NoProxy {
		reasons = append(reasons, fixed("network.proxyMode", was.Network.ProxyMode, now.Network.ProxyMode)...)
	}
	return reasons
}

func fixed[T any](field string, was, now T) refusal.Reasons {
	if fmt.Sprint(was) == fmt.Sprint(now) {
		return nil
	}
	return refusal.Reasons{refusal.Settings.Because("spec.%s is %q in the cluster and %q in the file: a live cluster cannot take this change",
		field, fmt.Sprint(was), fmt.Sprint(now)).Fix("put the old value back")}
}

var localFolder = regexp.MustCompile(`(?m)^( *(?:- )?(?:(?:manifest|chart|script|source|ca|cert|key|file|caFile|certFile|keyFile): )?)"?/.*/`)

// SameDescription compares two clusters apart from what may differ between two operators' machines.
func SameDescription(a, b *clusterfile.Cluster) bool {
	describe := func(c clusterfile.Cluster) []byte {
		c.Spec.SSH, c.Spec.Artifacts.Mirrors, c.Spec.Artifacts.Bundle = clusterfile.SSH{}, nil, ""
		for _, hosts := range []*[]clusterfile.Host{&c.Spec.Masters, &c.Spec.Nodes} {
			*hosts = slices.Clone(*hosts)
			for i, h := range *hosts {
				(*hosts)[i].SSH = clusterfile.SSH{Port: h.SSH.Port}
			}
		}
		text, _ := c.Marshal() // Both were read from valid files.
		// Each machine keeps the add-ons, hooks and CAs in a folder of its own.
		return localFolder.ReplaceAll(text, []byte("$1"))
	}
	return bytes.Equal(describe(*a), describe(*b))
}
