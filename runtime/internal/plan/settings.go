package plan

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

// chooseSettings takes the file's settings for apply, and the live ones for every other verb.
func (p *planner) chooseSettings() {
	p.check = "settings"
	settings, live := *p.file, p.snap.Live
	if live != nil {
		live = p.withLogins(*live)
		if p.intent.Verb != Apply {
			settings = p.liveSettings()
		}
		settings.Spec.Masters = p.members(p.file.Spec.Masters, live.Spec.Masters)
		settings.Spec.Nodes = p.members(p.file.Spec.Nodes, live.Spec.Nodes)
	}
	p.Settings = &settings

	var err error
	if p.files, err = render.New(p.Settings); err != nil {
		p.refuse("%v", err)
		return
	}
	p.sums = map[bool]render.Sums{true: p.files.HostSums(true), false: p.files.HostSums(false)}
	if live != nil {
		p.compareSettings(live)
	}
}

// withLogins puts back the passwords in containerd's config, which the record leaves out, if all else in it is the file's.
func (p *planner) withLogins(live clusterfile.Cluster) *clusterfile.Cluster {
	asked := p.file.Spec.Containerd.Config
	if asked == live.Spec.Containerd.Config {
		return &live
	}
	// A record may be of a release that left out less.
	if wanted, ok := storedContainerd(p.file); ok {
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

// liveSettings are the cluster's own, apart from those that are about this machine and this run.
func (p *planner) liveSettings() clusterfile.Cluster {
	settings, file := *p.withLogins(*p.snap.Live), p.file.Spec
	settings.Spec.SSH, settings.Spec.Proxy = file.SSH, file.Proxy
	settings.Spec.Artifacts, settings.Spec.Preflight = file.Artifacts, file.Preflight
	if p.intent.Verb == Renew {
		settings.Spec.Certificates.Lifetime = file.Certificates.Lifetime
	}
	return settings
}

func (p *planner) compareSettings(live *clusterfile.Cluster) {
	asked, err := render.New(p.file)
	if err == nil {
		p.live, err = render.New(live)
	}
	if err != nil {
		p.refuse("%v", err)
		return
	}
	fixed, diff := p.differences(live), asked.Diff(p.live)
	if p.intent.Verb != Apply {
		if len(fixed)+len(asked.Diff(p.files)) > 0 {
			p.warn("the file's settings differ from the cluster's, which are the ones used; see: installer apply --dry-run")
		}
		return
	}
	for _, difference := range fixed {
		p.refuse("%s", difference)
	}
	// A first install that never had a working API has nothing to roll a change through, and simply takes it.
	if len(diff) > 0 && (len(p.snap.Record.Founders) == 0 || p.snap.API != nil) {
		earlier := p.liveSettings()
		earlier.Spec.Masters, earlier.Spec.Nodes = p.Settings.Spec.Masters, p.Settings.Spec.Nodes
		p.Earlier, p.Diff = &earlier, diff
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
	var found []string
	differ := func(field string, was, now any) {
		if fmt.Sprint(was) != fmt.Sprint(now) {
			found = append(found, fmt.Sprintf("spec.%s is %q in the cluster and %q in the file: a live cluster cannot take this change\n  put the old value back",
				field, fmt.Sprint(was), fmt.Sprint(now)))
		}
	}
	was, now := live.Spec, p.file.Spec
	differ("network.podSubnet", was.Network.PodSubnet, now.Network.PodSubnet)
	differ("network.serviceSubnet", was.Network.ServiceSubnet, now.Network.ServiceSubnet)
	differ("network.dnsDomain", was.Network.DNSDomain, now.Network.DNSDomain)
	differ("network.cni", was.Network.CNI, now.Network.CNI)
	differ("api.domain", was.API.Domain, now.API.Domain)
	differ("api.vip", was.API.VIP, now.API.VIP)
	differ("dataDirs.containerd", was.DataDirs.Containerd, now.DataDirs.Containerd)
	differ("dataDirs.kubelet", was.DataDirs.Kubelet, now.DataDirs.Kubelet)
	differ("dataDirs.etcd", was.DataDirs.Etcd, now.DataDirs.Etcd)
	differ("dataDirs.installer", was.DataDirs.Installer, now.DataDirs.Installer)
	differ("containerd.existing", was.Containerd.Existing, now.Containerd.Existing)
	differ("certificates.keyType", was.Certificates.KeyType, now.Certificates.KeyType)
	differ("certificates.caLifetime", was.Certificates.CALifetime, now.Certificates.CALifetime)
	if was.Network.ProxyMode == clusterfile.NoProxy || now.Network.ProxyMode == clusterfile.NoProxy {
		differ("network.proxyMode", was.Network.ProxyMode, now.Network.ProxyMode)
	}
	return found
}

var localFolder = regexp.MustCompile(`(?m)^( *(?:- )?(?:(?:manifest|chart|script|source|ca|cert|key|file|caFile|certFile|keyFile): )?)"?/.*/`)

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
