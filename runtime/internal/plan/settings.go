package plan

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/render"
)

// chooseSettings takes the file's settings for apply, and the live ones for join and delete.
func (p *planner) chooseSettings() {
	p.check = "settings"
	settings := *p.file
	if live := p.snap.Live; live != nil {
		differences := p.differences(live)
		if p.intent.Verb == Apply {
			for _, difference := range differences {
				p.refuse("%s", difference)
			}
		} else {
			settings = *live
			settings.Spec.SSH, settings.Spec.Proxy = p.file.Spec.SSH, p.file.Spec.Proxy
			settings.Spec.Artifacts, settings.Spec.Preflight = p.file.Spec.Artifacts, p.file.Spec.Preflight
			if len(differences) > 0 {
				p.warn("the file's settings differ from the cluster's, which are the ones used; see: installer apply --dry-run")
			}
		}
		settings.Spec.Masters = p.members(p.file.Spec.Masters, live.Spec.Masters)
		settings.Spec.Nodes = p.members(p.file.Spec.Nodes, live.Spec.Nodes)
	}
	p.Settings = &settings

	var err error
	if p.files, err = render.New(p.Settings); err != nil {
		p.refuse("%v", err)
	}
}

// members adds to the listed hosts those members that the file has dropped: they stay until they are removed.
func (p *planner) members(listed, live []clusterfile.Host) []clusterfile.Host {
	ids := map[string]bool{}
	for _, h := range slices.Concat(p.file.Spec.Masters, p.file.Spec.Nodes) {
		ids[h.ID()] = true
	}
	return slices.Concat(listed, filter(live, func(h clusterfile.Host) bool { return !ids[h.ID()] }))
}

// differences names each setting that the file changes and a live cluster does not take.
func (p *planner) differences(live *clusterfile.Cluster) []string {
	const (
		never = "a live cluster cannot take this change"
		unmet = "installer does not roll this change out to a live cluster"
	)
	var found []string
	differ := func(field, why string, was, now any) {
		if fmt.Sprint(was) != fmt.Sprint(now) {
			found = append(found, fmt.Sprintf("spec.%s is %q in the cluster and %q in the file: %s\n  put the old value back",
				field, fmt.Sprint(was), fmt.Sprint(now), why))
		}
	}
	was, now := live.Spec, p.file.Spec
	differ("network.podSubnet", never, was.Network.PodSubnet, now.Network.PodSubnet)
	differ("network.serviceSubnet", never, was.Network.ServiceSubnet, now.Network.ServiceSubnet)
	differ("network.dnsDomain", never, was.Network.DNSDomain, now.Network.DNSDomain)
	differ("network.cni", never, was.Network.CNI, now.Network.CNI)
	differ("api.domain", never, was.API.Domain, now.API.Domain)
	differ("api.vip", never, was.API.VIP, now.API.VIP)
	differ("dataDirs.containerd", never, was.DataDirs.Containerd, now.DataDirs.Containerd)
	differ("dataDirs.kubelet", never, was.DataDirs.Kubelet, now.DataDirs.Kubelet)
	differ("dataDirs.etcd", never, was.DataDirs.Etcd, now.DataDirs.Etcd)
	differ("dataDirs.installer", never, was.DataDirs.Installer, now.DataDirs.Installer)
	differ("containerd.existing", never, was.Containerd.Existing, now.Containerd.Existing)
	differ("certificates.keyType", never, was.Certificates.KeyType, now.Certificates.KeyType)
	differ("certificates.caLifetime", never, was.Certificates.CALifetime, now.Certificates.CALifetime)
	differ("kubernetes", unmet, was.Kubernetes, now.Kubernetes)
	differ("network.proxyMode", unmet, was.Network.ProxyMode, now.Network.ProxyMode)
	differ("certificates.lifetime", unmet, was.Certificates.Lifetime, now.Certificates.Lifetime)
	if len(p.snap.Record.Founders) > 0 && p.snap.API == nil {
		// A first install that never had a working API may have failed on one of these, so they can be mended.
		return found
	}
	differ("api.publicAddress", unmet, was.API.PublicAddress, now.API.PublicAddress)
	differ("api.extraSANs", unmet, was.API.ExtraSANs, now.API.ExtraSANs)
	for _, kind := range []string{"ClusterConfiguration", "InitConfiguration", "JoinConfiguration", "KubeletConfiguration", "KubeProxyConfiguration"} {
		// A document that does not merge differs, which is all that matters here.
		before, _ := live.Merge([]byte("kind: " + kind))
		after, _ := p.file.Merge([]byte("kind: " + kind))
		if !bytes.Equal(before, after) {
			found = append(found, fmt.Sprintf("the file's %s differs from the cluster's: %s\n"+
				"  put the old document back; installer recover prints it", kind, unmet))
		}
	}
	return found
}

var localFolder = regexp.MustCompile(`(?m)^( *(?:- )?(?:(?:manifest|chart|script|source|ca|cert|key|file): )?)"?/.*/`)

// sameDescription compares two clusters apart from what may differ between two operators' machines.
func sameDescription(a, b *clusterfile.Cluster) bool {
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
