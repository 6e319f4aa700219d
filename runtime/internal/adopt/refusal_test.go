package adopt

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
)

func TestWhatTheInstallerCannotRunOrWouldLoseIsRefusedByName(t *testing.T) {
	other := must(pki.New(pki.Policy{}))
	inContainer := func(file, field string) change {
		return edit("masters", file, "    image: ", "    "+field+"\n    image: ")
	}
	docker := on("w1", func(h *Host) { h.Containerd.Tenants = []string{"Docker"} })
	for _, c := range []struct {
		name   string
		change change
		check  refusal.Check
		want   string
	}{
		{"no config of kubeadm", func(s *site) { s.api.ClusterConfiguration = nil }, refusal.Settings, "kubeadm-config"},
		{"another cluster's host", put("w1", render.CAPath, string(other.CACert())), refusal.Identity, "w1 (192.0.2.21): it belongs to another cluster"},
		{"a host of the installer's", put("w1", record.HostPath, "{}"), refusal.Identity, "the installer runs it already"},

		{"an old version", edit("masters", apiServer, ":v1.34.3", ":v1.30.9"), refusal.Version, "kubeadm upgrade: 1.31, 1.32, 1.33"},
		{"a version to come", edit("masters", apiServer, ":v1.34.3", ":v1.60.0"), refusal.Version, "use a newer installer"},
		{"a vendor's build", edit("masters", apiServer, ":v1.34.3", ":v1.34.3-eks-1"), refusal.Version, "official release"},
		{"half an upgrade", edit("m3", apiServer, ":v1.34.3", ":v1.33.4"), refusal.Version, "m3 (192.0.2.13): it runs another version"},
		{"a newer kubelet", on("w1", func(h *Host) { h.Node.Version = "v1.35.0" }), refusal.Version, "finish the upgrade"},
		{"etcd of another minor", edit("masters", etcd, ":3.6.5-0", ":3.5.21-0"), refusal.Version, "its etcd is 3.5.21-0"},
		{"an old containerd that must stay", all(version2(""), docker), refusal.Version, "must be 1.7 or later"},

		{"no kubelet", on("w1", func(h *Host) { h.Kubelet = nil }), refusal.Health, "kubelet.service does not run"},
		{"no containerd", on("w1", func(h *Host) { h.Containerd = Containerd{} }), refusal.Health, "containerd.service does not run"},
		{"CRI-O by a flag", kubeletFlags("w1", "--container-runtime-endpoint=unix:///run/crio/crio.sock"), refusal.Settings, "crio.sock"},
		{"Docker by a field", edit("w1", kubeletConfig, "containerd/containerd.sock", "cri-dockerd.sock"), refusal.Settings, "cri-dockerd.sock"},

		{"a CA without its key", remove("m2", pkiDir+"/ca.key"), refusal.Keys, "m2 (192.0.2.12): it lacks /etc/kubernetes/pki/ca.key"},
		{"a key of another CA", put("masters", pkiDir+"/ca.key", string(other.Shared()["pki/ca.key"])), refusal.Keys, "ca."},
		{"other token keys", all(put("m2", pkiDir+"/sa.key", string(other.Shared()["pki/sa.key"])), put("m2", pkiDir+"/sa.pub", string(other.Shared()["pki/sa.pub"]))), refusal.Keys, "sa.key differs"},
		{"no serving certificate", remove("m1", pkiDir+"/apiserver.crt"), refusal.Keys, "apiserver.crt is not a certificate"},
		{"a damaged encryption config", encrypted(aescbc + "}"), refusal.Keys, "cannot read the API servers' /etc/kubernetes/enc/enc.yaml"},
		{"other encryption keys", all(encrypted(aescbc), edit("m2", "/etc/kubernetes/enc/enc.yaml", "theirs", "newer")), refusal.Settings, "--encryption-provider-config differs"},
		{"a lost encryption config", all(encrypted(aescbc), remove("m1", "/etc/kubernetes/enc/enc.yaml")), refusal.Files, "no file on the host"},
		{"a file where the installer keeps its own", put("m2", render.EncryptionPath, siteKey), refusal.Files, "is in the way"},
		{"a damaged audit policy", all(audited(), put("masters", "/etc/audit/policy.yaml", "[")), refusal.Settings, "cannot read the audit policy"},

		{"etcd on some masters", remove("m3", etcd), refusal.EtcdData, "are not the masters"},
		{"etcd as a unit on the masters", externalEtcd("https://192.0.2.11:2379"), refusal.EtcdData, "outside kubeadm's care"},
		{"the same by another name", all(externalEtcd("https://etcd-1:2379"), hostsFile("all", "192.0.2.11 etcd-1")), refusal.EtcdData, "outside kubeadm's care"},
		{"etcd without TLS", all(externalEtcd("http://192.0.2.91:2379"), edit("masters", apiServer, "--etcd-cafile", "--other")), refusal.EtcdData, "--etcd-cafile names no file"},
		{"etcd's log on another disk", addFlags("masters", etcd, "--wal-dir=/var/lib/etcd/wal"), refusal.EtcdData, "without --wal-dir"},
		{"etcd's data in its container", edit("masters", etcd, "--data-dir=/var/lib/etcd", "--data-dir=/tmp"), refusal.EtcdData, "on no hostPath volume"},
		{"etcd's data in different folders", edit("m2", etcd, "/var/lib/etcd", "/data/etcd"), refusal.Settings, "etcd's data folder differs"},

		{"a flag of one master", addFlags("m2", apiServer, "--event-ttl=2h"), refusal.Settings, "differs from that of m1 in --event-ttl"},
		{"a volume of one master", mount("m2", scheduler, "x", "/etc/x", true), refusal.Settings, "in its volumes"},
		{"a variable of one master", edit("m2", scheduler, "    image: ", "    env: [{name: TOKEN, value: "+siteKey+"}]\n    image: "), refusal.Settings, "in its environment"},
		{"a removed flag", edit("masters", apiServer, "    - --allow-privileged=true\n", ""), refusal.Settings, "--allow-privileged was removed"},
		{"another port", edit("masters", apiServer, "--secure-port=6443", "--secure-port=8443"), refusal.Settings, "--secure-port is not 6443"},
		{"limits", edit("masters", apiServer, "      requests:\n", "      limits: {memory: 4Gi}\n      requests:\n"), refusal.Settings, "would be lost: resources"},
		{"a more patient probe", edit("masters", etcd, "failureThreshold: 8", "failureThreshold: 30"), refusal.Settings, "would be lost: livenessProbe"},
		{"a user", inContainer(scheduler, "securityContext: {runAsUser: 1000}"), refusal.Settings, "would be lost: securityContext"},
		{"a sidecar", edit("masters", apiServer, "  hostNetwork:", "  - {name: kms}\n  hostNetwork:"), refusal.Settings, "further containers"},
		{"an annotation", edit("masters", etcd, "  annotations:\n", "  annotations:\n    prometheus.io/scrape: 'true'\n"), refusal.Settings, "prometheus.io/scrape"},
		{"a volume of etcd", mount("masters", etcd, "backups", "/backups", false), refusal.Settings, "the volume backups"},
		{"a flag that no Clusterfile may have", addFlags("masters", apiServer, "--anonymous-auth=false"), refusal.Settings, "anonymous-auth cannot be set"},
		{"no scheduler", remove("m2", scheduler), refusal.Files, "it has no " + scheduler},
		{"a damaged manifest", put("m2", apiServer, "{"), refusal.Files, "cannot read its " + apiServer},
		{"a copy of a manifest", on("m1", func(h *Host) { h.Files[apiServer+".bak"] = h.Files[apiServer] }), refusal.Files, "kube-apiserver.yaml.bak is a second manifest"},

		{"a master known by two addresses", on("m2", func(h *Host) { h.Node.IPs = []netip.Addr{netip.MustParseAddr("10.0.2.15")} }), refusal.Identity, "give its kubelet --node-ip=192.0.2.12"},
		{"a node with one family of two", all(ipv6("fd00:1::/56,10.244.0.0/16", "fd00:10:96::/112,10.96.0.0/12"), on("w1", func(h *Host) { h.Node.IPs = h.Node.IPs[:1] })), refusal.Identity, "lacks an address in a family"},
		{"no Service subnet", edit("masters", apiServer, "--service-cluster-ip-range", "--other"), refusal.Settings, "no --service-cluster-ip-range"},
		{"an unknown pod subnet", noPodSubnet, refusal.Settings, "the pod at 172.16.3.4 lies outside"},
		{"another pod subnet for kube-proxy", proxy("10.244.0.0/16", "10.240.0.0/12"), refusal.Settings, "clusterCIDR is 10.240.0.0/12"},
		{"a flag for kube-proxy", func(s *site) { s.api.ProxyWords = []string{"/usr/local/bin/kube-proxy", "--masquerade-all"} }, refusal.Settings, "arguments --masquerade-all"},
		{"kube-proxy on some nodes", func(s *site) { s.api.ProxyChoosy = true }, refusal.Settings, "a selector or an affinity"},
		{"DNS of its own", stored("dns: {}", "dns: {disabled: true}"), refusal.Settings, "dns.disabled"},
		{"lvscare at two addresses", all(runLvscare("w1", lvscarePod, "172.31.0.1:6443"), runLvscare("w2", lvscarePod, "172.31.0.2:6443")), refusal.Settings, "lvscare's address differs"},

		{"kubelet's config elsewhere", kubeletFlags("all", "--config=/etc/kubernetes/kubelet-config.yaml"), refusal.Settings, "make it " + kubeletConfig},
		{"kubelet's drop-ins", kubeletFlags("w1 w2", "--config-dir=/etc/kubelet.d"), refusal.Settings, "--config-dir=/etc/kubelet.d"},
		{"a flag of one kubelet", kubeletFlags("w2", "--max-pods=9"), refusal.Settings, "differs from that of w1 in --max-pods"},
		{"a flag that kubelet has not read", put("w2", ownArgs, "KUBELET_EXTRA_ARGS=--network-plugin=cni\n"), refusal.Settings, "--network-plugin, which its kubelet runs without"},
		{"different folders of kubelet", kubeletFlags("w2", "--root-dir=/data/kubelet"), refusal.Settings, "--root-dir differs"},
		{"a folder of the system's", kubeletFlags("all", "--root-dir=/var/lib"), refusal.Settings, "belongs to the system"},
		{"a damaged config of kubelet", put("w2", kubeletConfig, "{"), refusal.Settings, "cannot read its " + kubeletConfig},
		{"a drop-in with a command", dropIn("w1", "/etc/systemd/system/kubelet.service.d/20-own.conf", "[Service]\nExecStart=\n"), refusal.Settings, "20-own.conf has an ExecStart"},

		{"containerd with cgroupfs", containerd("w1", "2.3.8", string(sample("containerd-2.3.8.toml"))), refusal.Settings, "its containerd does not use systemd's cgroups"},
		{"kubelet with cgroupfs", all(version2(""), edit("w1", kubeletConfig, "systemd", "cgroupfs")), refusal.Settings, "its kubelet does not use systemd's cgroups"},
		{"a config that containerd cannot read", on("w1", func(h *Host) { h.Containerd.Settings = nil }), refusal.Settings, "containerd config dump"},
		{"a config of version 1", put("w1", render.ContainerdConfig, "[plugins.cri]\nsystemd_cgroup = true"), refusal.Settings, "not of version 2 or later"},
		{"a flag of containerd", on("w1", func(h *Host) { h.Containerd.Args = []string{"containerd", "--root", "/data"} }), refusal.Settings, "the flags --root"},
		{"another state folder", version2("state = '/data/state'"), refusal.Settings, "the state folder /data/state"},
		{"a runtime that containerd 2 lacks", version2(cri + ".containerd.runtimes.old]\nruntime_type = 'io.containerd.runc.v1'"), refusal.Settings, "the runtime io.containerd.runc.v1"},
		{"a proxy in containerd's unit", on("w1", func(h *Host) {
			h.Containerd.Unit = []byte("[Service]\nEnvironment=\"A=b\" \"http_proxy=http://a:" + siteKey + "@proxy\"\n")
		}), refusal.Settings, "names a proxy"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSite(t, "1.34.3", five)
			c.change(s)
			found, reasons := Describe(s.hosts, s.api, &s.base, "/site")
			if found != nil {
				t.Fatalf("it was described:\n%s", found.Text)
			}
			if first := reasons[0]; first.Check != c.check || !strings.Contains(first.Error(), c.want) || strings.Contains(reasons.Error(), siteKey) {
				t.Errorf("got %s: %v\nwant %s with %q, and no secret", first.Check, reasons, c.check, c.want)
			}
		})
	}
}
