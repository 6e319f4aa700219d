package clusterfile

import (
	"github.com/installer/installer/pkg/clusterfile/internal/overlay"
	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// checkOverlays compares kubeadm's documents with the finished Cluster.
func checkOverlays(d *decoder) {
	site := siteOf(d.cluster.Spec)
	d.overlays.Judge(site, &d.Report)
	// A missing or wrong version has had its fault.
	if !d.reviews || site.Minor == 0 {
		return
	}
	var pools []*tree.Node
	for _, pool := range d.given("spec.pools").Items() {
		if fields := pool.Get("kubelet"); fields != nil {
			pools = append(pools, fields)
		}
	}
	d.overlays.Review(site, pools, &d.Report)
}

func siteOf(s Spec) overlay.Site {
	site := overlay.Site{
		Minor: s.Kubernetes.Minor, Patch: s.Kubernetes.Patch,
		HasWorkers: len(s.Nodes) > 0,
		VIP:        s.API.VIP, PublicAddress: s.API.PublicAddress,
		PodSubnets: s.Network.PodSubnet, ServiceRanges: s.Network.ServiceSubnet, ProxyMode: string(s.Network.ProxyMode),
		KubeletDir: s.DataDirs.Kubelet, EtcdDir: s.DataDirs.Etcd, EtcdTag: s.Versions.Etcd,
		HasRegistry: s.Registry.Local.Enabled,
	}
	for _, h := range s.Masters {
		site.MasterIPs, site.Names = append(site.MasterIPs, h.knownIPs()...), append(site.Names, h.Name)
	}
	for _, h := range s.Nodes {
		site.NodeIPs, site.Names = append(site.NodeIPs, h.knownIPs()...), append(site.Names, h.Name)
	}
	return site
}
