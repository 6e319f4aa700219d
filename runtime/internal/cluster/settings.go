package cluster

import (
	"bytes"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"sync"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
)

// Use makes these the settings of the view.
func (c *View) Use(settings *clusterfile.Cluster) (err error) {
	c.Settings, c.pools = settings, PoolsByHost(settings)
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
		KeepPools(&settings, live)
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
	return WithTriedPools(c, settings, NoneYet)
}

// StoredSettings are the record's. The passwords in a config of containerd, which it leaves out, are put back if all else there is the file's.
func (c *View) StoredSettings() *clusterfile.Cluster {
	live := *c.Snap.Live
	live.Spec.Pools = slices.Clone(live.Spec.Pools)
	asked := containerdConfigs(c.File)
	// A record may be of a release that left out less.
	stored := sync.OnceValues(func() (wanted, held map[string]*string) {
		return storedContainerd(c.File), storedContainerd(c.Snap.Live)
	})
	for pool, config := range containerdConfigs(&live) {
		if asked[pool] == nil || *asked[pool] == *config {
			continue
		}
		if wanted, held := stored(); wanted != nil && held != nil && *wanted[pool] == *held[pool] {
			*config = *asked[pool]
		}
	}
	return &live
}

// containerdConfigs points at each pool's, and under the empty name at the shared one.
func containerdConfigs(c *clusterfile.Cluster) map[string]*string {
	configs := map[string]*string{"": &c.Spec.Containerd.Config}
	for i, p := range c.Spec.Pools {
		configs[p.Name] = &c.Spec.Pools[i].Containerd.Config
	}
	return configs
}

// storedContainerd gives those as a record keeps them, or nil for settings that cannot be stored, which fail where they are saved.
func storedContainerd(c *clusterfile.Cluster) map[string]*string {
	text, err := c.Marshal()
	if err != nil {
		return nil
	}
	stored, err := (&record.Cluster{Clusterfile: string(text)}).Live()
	if err != nil {
		return nil
	}
	return containerdConfigs(stored)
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
	)
	for _, reason := range fixed("certificates.caLifetime", was.Certificates.CALifetime, now.Certificates.CALifetime) {
		reasons = append(reasons, reason.Fix("or make new CAs that last so long: installer rotate ca"))
	}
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
	// Writing out thousands of workers is slow, and tells nothing if both have the same. Some settings are valid only with them.
	if slices.EqualFunc(a.Spec.Nodes, b.Spec.Nodes, sameHost) {
		if x, y := describe(*a, nil), describe(*b, nil); x != nil && y != nil {
			return bytes.Equal(x, y)
		}
	}
	return bytes.Equal(describe(*a, a.Spec.Nodes), describe(*b, b.Spec.Nodes))
}

// describe writes the cluster with these workers, or gives nil if that makes no valid file.
func describe(c clusterfile.Cluster, workers []clusterfile.Host) []byte {
	c.Spec.SSH, c.Spec.Artifacts.Mirrors, c.Spec.Artifacts.Bundle = clusterfile.SSH{}, nil, ""
	c.Spec.Masters, c.Spec.Nodes = lists.Map(c.Spec.Masters, withoutLogin), lists.Map(workers, withoutLogin)
	text, err := c.Marshal()
	if err != nil {
		return nil
	}
	// Each machine keeps the add-ons, hooks and CAs in a folder of its own.
	return localFolder.ReplaceAll(text, []byte("$1"))
}

func sameHost(a, b clusterfile.Host) bool { return reflect.DeepEqual(withoutLogin(a), withoutLogin(b)) }

// withoutLogin keeps the port, which is a part of the host's ID.
func withoutLogin(h clusterfile.Host) clusterfile.Host {
	h.SSH = clusterfile.SSH{Port: h.SSH.Port}
	return h
}
