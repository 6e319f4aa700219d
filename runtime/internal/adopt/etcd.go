package adopt

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
)

const etcdRemedy = "the installer runs etcd as kubeadm's static pod on every master, or uses one on other hosts over TLS"

func etcdClientFlags() []string { return []string{"etcd-cafile", "etcd-certfile", "etcd-keyfile"} }

func (h *Host) runsEtcd() bool { return h.Files[render.EtcdManifest] != nil }

func (h *Host) etcdServers() []string {
	m, err := h.manifest(render.APIManifest)
	if err != nil {
		return nil // Admit has refused it.
	}
	return lists.Union(strings.Split(m.flags().last("etcd-servers"), ","))
}

// hostAt finds the host that an endpoint leads to, as seen from another.
func (d *draft) hostAt(from *Host, endpoint string) *Host {
	u, err := url.Parse(endpoint)
	if err != nil {
		return nil
	}
	ip, err := netip.ParseAddr(u.Hostname())
	if err != nil {
		ip = from.lookUp(strings.ToLower(u.Hostname()))
	}
	if ip.IsLoopback() || u.Hostname() == "localhost" {
		return from
	}
	for _, h := range d.hosts {
		if slices.Contains(h.Addresses, ip) || u.Hostname() == h.Hostname || u.Hostname() == h.Name() {
			return h
		}
	}
	return nil
}

func describeEtcd(d *draft) {
	d.spec.Etcd.External = clusterfile.ExternalEtcd{}
	stacked := slices.ContainsFunc(d.masters(), (*Host).runsEtcd)
	for _, h := range d.hosts {
		if h.runsEtcd() != (stacked && h.Master()) {
			d.refuse(refusal.EtcdData.On(h.Label(), "etcd is outside kubeadm's care: the hosts with %s are not the masters", render.EtcdManifest).Fix(etcdRemedy))
			return
		}
	}
	for _, h := range d.masters() {
		for _, endpoint := range h.etcdServers() {
			if server := d.hostAt(h, endpoint); stacked && (server == nil || !server.Master()) || !stacked && server != nil {
				d.refuse(refusal.EtcdData.On(h.Label(), "etcd is outside kubeadm's care: the API server uses %s, which is not a static pod of kubeadm's on a master", endpoint).Fix(etcdRemedy))
				return
			}
		}
	}
	if stacked {
		describeStackedEtcd(d)
	} else {
		describeExternalEtcd(d)
	}
}

func describeStackedEtcd(d *draft) {
	release, _ := artifacts.ReleaseOf(d.spec.Kubernetes.Minor, d.spec.Kubernetes.Patch) // Admit has checked it.
	var dirs []string
	for _, h := range d.masters() {
		m, err := h.manifest(render.EtcdManifest)
		if err != nil {
			d.refuse(refusal.Files.On(h.Label(), "%v", err))
			return
		}
		tag := m.tag()
		if artifacts.Minor(tag) != artifacts.Minor(release.EtcdTag) {
			d.refuse(refusal.Version.On(h.Label(), "its etcd is %s, and the installer runs Kubernetes %s with etcd 3.%d", tag, release.Kubernetes, artifacts.Minor(release.EtcdTag)).
				Fix("bring the two into step with kubeadm upgrade"))
		}
		// The installer would take a member with no log in its data folder for one that has lost its data.
		if dir := m.flags().last("wal-dir"); dir != "" {
			d.refuse(refusal.EtcdData.On(h.Label(), "its etcd keeps its log apart from its data, in %s", dir).Fix("replace the member by one without --wal-dir"))
		}
		d.noteVersion(artifacts.EtcdName, tag)
		dirs = append(dirs, m.onHost(m.flags().last("data-dir")))
	}
	if d.spec.DataDirs.Etcd = d.same("etcd's data folder", dirs); d.spec.DataDirs.Etcd == "" {
		d.refuse(refusal.EtcdData.Because("etcd's --data-dir is on no hostPath volume").Fix(etcdRemedy))
	}
	d.found("etcd: %s on the masters, in %s", d.Versions[artifacts.EtcdName], d.spec.DataDirs.Etcd)
}

func describeExternalEtcd(d *draft) {
	first := d.masters()[0]
	d.same("the API server's --etcd-servers", lists.Map(d.masters(), func(h *Host) string { return lists.Join(h.etcdServers()) }))
	// While this machine lacks these files, runs use the masters' copies.
	d.spec.Etcd = clusterfile.Etcd{External: clusterfile.ExternalEtcd{
		Endpoints: first.etcdServers(), CAFile: "etcd/ca.crt", CertFile: "etcd/client.crt", KeyFile: "etcd/client.key",
	}}
	d.spec.DataDirs.Etcd = ""
	var pem [][]byte
	for _, flag := range etcdClientFlags() {
		data := first.Files[first.named(flag)]
		if len(data) == 0 {
			d.refuse(refusal.EtcdData.On(first.Label(), "the API server's --%s names no file on the host", flag).Fix(etcdRemedy))
		}
		pem = append(pem, data)
	}
	// An earlier adoption may have added to the file that the flag names.
	if copied := first.Files[render.ExternalEtcdCA]; copied != nil && first.Files[pkiDir+"/etcd/ca.key"] != nil {
		pem[0] = copied
	}
	d.Keys = append(d.Keys, render.EtcdClientFiles(pem[0], pem[1], pem[2])...)
	d.found("etcd: external, at %s", lists.Join(first.etcdServers()))
}
