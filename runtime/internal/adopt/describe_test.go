package adopt

import (
	"bytes"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/internal/printable"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

const five = "m1 m2 m3 w1 w2"

func TestAClusterWithKubeadmsDefaultsGetsAFileWithNoFurtherSettings(t *testing.T) {
	for _, version := range []string{"1.33.4", "1.34.3", "1.38.0"} {
		found := newSite(t, version, "w1 m1 m2 m3").describe()
		want := "apiVersion: installer/v1\nkind: Cluster\nmetadata:\n  name: kubernetes\nspec:\n  kubernetes: v" + version +
			"\n  masters:\n    - 192.0.2.11-192.0.2.13\n  nodes:\n    - 192.0.2.21\n  network:\n    cni: none\n    existing: true\n"
		if string(found.Text) != want || len(found.Warnings) > 0 || !found.Plaintext {
			t.Errorf("got:\n%s\nwith %q and plaintext %t; want:\n%s", found.Text, found.Warnings, found.Plaintext, want)
		}
	}
}

func TestASecondTryFindsTheSameIdentityAndALaterGeneration(t *testing.T) {
	s := newSite(t, "1.34.3", five)
	first := s.describe()
	member := record.Member{ID: "192.0.2.11", Name: "m1", Role: record.Master, NodeIP: s.hosts[0].Node.IPs, State: record.Active, Login: record.Login{Address: "192.0.2.11"}}
	all(
		put("m1", record.HostPath, string(record.Encode(record.Host{Format: record.Format, Cluster: first.Identity, Role: record.Master, Name: "m1", NodeIP: s.hosts[0].Node.IPs, KubeletDir: "/var/lib/kubelet"}))),
		put("m1", record.ClusterPath, string(record.Encode(must(record.Cluster{Cluster: first.Identity, Generation: 4}.With(first.File, member))))),
		put("m1", "/etc/installer/done/kubelet-config", "v1.34.3 adopted\n"), put("m1", render.EncryptionPath, string(render.Plaintext().Data)),
	)(s)
	if second := s.describe(); second.Identity != first.Identity || second.Generation != 4 || !bytes.Equal(second.Text, first.Text) {
		t.Errorf("got %v and generation %d, after %v:\n%s", second.Identity, second.Generation, first.Identity, second.Text)
	}
}

func TestEachHostRemembersTheFilesThatWereRead(t *testing.T) {
	s := newSite(t, "1.34.3", five)
	encrypted(aescbc)(s)
	found := s.describe()
	mentions(t, string(found.Hosts["192.0.2.12"].Described), has(apiServer, etcd, kubeletConfig, render.ContainerdConfig, "/etc/kubernetes/enc/enc.yaml", "!ca.key"))
	mentions(t, string(found.Hosts["192.0.2.21"].Described), has(kubeletConfig, "!manifests"))
}

const (
	encryptionHead = "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n- resources: [secrets]\n  providers:\n  - "
	siteKey        = "c2l0ZS1rZXktc2l0ZS1rZXktc2l0ZS1rZXktMTIzNDU="
	aescbc         = "aescbc: {keys: [{name: theirs, secret: " + siteKey + "}]}"
)

func encrypted(provider string) change {
	return all(addFlags("masters", apiServer, "--encryption-provider-config=/etc/kubernetes/enc/enc.yaml"),
		mount("masters", apiServer, "enc", "/etc/kubernetes/enc", true), put("masters", "/etc/kubernetes/enc/enc.yaml", encryptionHead+provider+"\n"))
}

func audited(flags ...string) change {
	return all(addFlags("masters", apiServer, append(flags, "--audit-policy-file=/etc/audit/policy.yaml")...), mount("masters", apiServer, "audit", "/etc/audit", true),
		put("masters", "/etc/audit/policy.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nmetadata: {name: site, creationTimestamp: null}\nomitStages: [RequestReceived]\n"+
			"rules:\n- {level: None, resources: [{group: '', resources: [events]}]}\n- level: Metadata\n"))
}

func TestTheSitesEncryptionKeyGoesToTheMastersAndNowhereElse(t *testing.T) {
	s := newSite(t, "1.34.3", five)
	encrypted(aescbc)(s)
	found := s.describe()
	if key := found.Keys[0]; found.Plaintext || key.Path != render.EncryptionPath || key.Mode != 0o600 || !bytes.Contains(key.Data, []byte(siteKey)) {
		t.Errorf("got plaintext %t, and %s with mode %o", found.Plaintext, key.Path, key.Mode)
	}
	mentions(t, string(found.Text)+strings.Join(append(found.Findings, found.Warnings...), "\n"), has("!"+siteKey, "!extraVolumes", "encrypted as /etc/kubernetes/enc/enc.yaml"))
}

func TestTheControlPlanesSettingsCarryOver(t *testing.T) {
	checkOutcomes(t, five, []outcome{
		{"a flag added by hand", addFlags("masters", apiServer, "--event-ttl=2h"), has("name: event-ttl value: 2h"), has("kube-apiserver: --event-ttl")},
		{"a flag and its value as two words", addFlags("masters", apiServer, "--audit-log-path", `"-"`), has(`name: audit-log-path value: "-"`, "!maxage"), nil},
		{"a default that was changed", edit("masters", scheduler, "--bind-address=127.0.0.1", "--bind-address=0.0.0.0"), has("scheduler: extraArgs: - name: bind-address value: 0.0.0.0"), nil},
		{"a second issuer, in its order", edit("masters", apiServer, "    - --service-account-issuer=", "    - --service-account-issuer=https://id.example.com\n    - --service-account-issuer="),
			has("value: https://id.example.com - name: service-account-issuer value: https://kubernetes.default.svc.cluster.local"), nil},
		{"etcd's quota", addFlags("masters", etcd, "--quota-backend-bytes=8589934592"), has(`name: quota-backend-bytes value: "8589934592"`, "!initial-"), nil},
		{"etcd's folder after a restore", edit("masters", etcd, "      path: /var/lib/etcd\n", "      path: /var/lib/etcd-restored\n"), has("etcd: /var/lib/etcd-restored"), has("!erase")},
		{"a volume", mount("masters", apiServer, "oidc", "/etc/oidc", true), has("hostPath: /etc/oidc"), has("mounts /etc/oidc, which a master that joins later")},
		{"the environment", edit("masters", apiServer, "    image: ", "    env: [{name: GOGC, value: '50'}]\n    image: "), has(`extraEnvs: - name: GOGC value: "50"`), nil},
		{"an audit policy", audited(), has("kind: Policy", "level: None", "RequestReceived", "!/etc/audit"), has("audit policy: /etc/audit/policy.yaml")},
		{"audit logs that are kept for ever", audited("--audit-log-path=/var/log/audit.log"), has(`audit-log-maxage value: "0"`, `audit-log-maxbackup value: "0"`), nil},
		{"audit logs with a limit", audited("--audit-log-path=/var/log/audit.log", "--audit-log-maxage=365"), has(`audit-log-maxage value: "365"`), nil},
		{"a policy's folder that has another flag's file", audited("--audit-webhook-config-file=/etc/audit/hook.yaml"), has("hostPath: /etc/audit"), nil},
		{"a KMS plugin's socket beside its config", encrypted("kms: {apiVersion: v2, name: vault, endpoint: 'unix:///etc/kubernetes/enc/kms.sock'}"), has("hostPath: /etc/kubernetes/enc"), nil},
		{"images pinned by digest", all(edit("masters", apiServer, ":v1.34.3", ":v1.34.3@sha256:0a"), edit("masters", etcd, ":3.6.5-0", ":3.6.5-0@sha256:0b")), has("kubernetes: v1.34.3"), has("etcd: 3.6.5-0")},
		{"another repository", stored("imageRepository: registry.k8s.io", "imageRepository: mirror.example.com/k8s"), nil, has("took its images from mirror.example.com/k8s")},
		{"a name that is no DNS label", all(stored("clusterName: kubernetes", "clusterName: Cluster.local"), edit("masters", controllerManager, "name=kubernetes", "name=Cluster.local")),
			has("name: cluster-local", "name: cluster-name value: Cluster.local"), nil},
		{"the file's name and login", withFile("ssh: {user: ops, password: hunter2}"), has("name: prod", "user: ops", "password: hunter2", "name: cluster-name value: kubernetes"), has("!hunter2")},
		{"further names", func(s *site) {
			s.certify(pki.Master{APISANs: []string{"*.api.example.com", "203.0.113.7"}, EtcdServerSANs: []string{"etcd.example.com"}})
		}, has(`extraSANs: - "*.api.example.com" - 203.0.113.7`, "serverCertSANs: - etcd.example.com"), nil},
		{"the key type and lifetimes", func(s *site) {
			s.authority = must(pki.New(pki.Policy{KeyType: "RSA-2048", Lifetime: 90 * 24 * time.Hour, CALifetime: 100 * 365 * 24 * time.Hour}))
			s.certify(pki.Master{})
			put("all", render.CAPath, string(s.authority.CACert()))(s)
		}, has("keyType: RSA-2048 lifetime: 90d caLifetime: 100y"), nil},
		{"a master that takes pods", on("m2", func(h *Host) { h.Node.Marks.Taints = nil }), has("address: 192.0.2.12 schedulable: true - 192.0.2.13"), nil},
		{"another static pod", put("w1", manifests+"haproxy.yaml", "{kind: Pod, metadata: {name: haproxy}, spec: {containers: [{name: a}]}}"), nil, has("which stay: haproxy.yaml")},
	})
}

func TestWhatIsTrueOfOneHostAloneIsNotPassedOnInSilence(t *testing.T) {
	checkOutcomes(t, "m1", []outcome{
		{"etcd's metrics at its address", edit("m1", etcd, "=http://127.0.0.1:2381", "=http://127.0.0.1:2381,http://192.0.2.11:2381"), nil, has("etcd has the address of m1 in --listen-metrics-urls")},
		{"kubelet's flag", kubeletFlags("m1", "--address=192.0.2.11"), nil, has("kubelet has the address of m1 in --address")},
		{"an address that only starts alike", addFlags("m1", apiServer, "--bind-address=192.0.2.110"), nil, has("!has the address")},
		{"kubelet's field", kubeletFields("m1", "address: 192.0.2.11"), has("pool: adopted-1", "kubelet: address: 192.0.2.11", "!KubeletConfiguration"), nil},
		{"its provider's ID", kubeletFlags("m1", "--provider-id=vsphere://42"), has("kubelet: providerID: vsphere://42", "!KubeletConfiguration"), nil},
	})
}

func hostsFile(names, line string) change {
	return put(names, "/etc/hosts", "127.0.0.1 localhost\n"+line+" # the API\n")
}

func TestOnlyANameThatHostsMapForTheAPIAloneBecomesTheInstallers(t *testing.T) {
	checkOutcomes(t, five, []outcome{
		{"a master's address", endpoint("192.0.2.11:6443"), has("extraSANs: - 192.0.2.11", "!publicAddress"), nil},
		{"a load balancer's address", endpoint("192.0.2.10:8443"), has("publicAddress: 192.0.2.10:8443"), nil},
		{"a name in DNS", endpoint("api.example.com"), has("publicAddress: api.example.com", "!domain"), nil},
		{"a name in /etc/hosts", all(endpoint("cluster-endpoint:6443"), hostsFile("all", "192.0.2.11 m1 cluster-endpoint")), has("domain: cluster-endpoint"), nil},
		{"a name for a load balancer", all(endpoint("lb:6443"), hostsFile("all", "192.0.2.10 lb")), has("publicAddress: lb:6443", "!domain"), nil},
		{"a master's own name", all(endpoint("m1:6443"), hostsFile("all", "192.0.2.11 m1")), has("extraSANs: - m1", "!domain"), nil},
		{"a master's full name", all(endpoint("m1.example.com"), hostsFile("all", "192.0.2.11 m1.example.com m1")), has("extraSANs: - m1.example.com", "!domain"), nil},
	})
}

// ipv6 moves the hosts to 2001:db8::, and the cluster to these subnets.
func ipv6(pods, services string) change {
	return func(s *site) {
		for _, h := range s.hosts {
			old := h.ip().String()
			ip := netip.MustParseAddr("2001:db8::" + old[len(old)-2:])
			moved := strings.NewReplacer(old+":6443", "'["+ip.String()+"]:6443'", "//"+old, "//["+ip.String()+"]", old, ip.String(), "//127.0.0.1", "//[::1]",
				"10.244.0.0/16", pods, "10.96.0.0/12", services, "10.96.0.10", "fd00:10:96::a")
			for file, data := range h.Files {
				h.Files[file] = []byte(moved.Replace(string(data)))
			}
			h.Addresses, h.Node.IPs = append(h.Addresses, ip), append([]netip.Addr{ip}, h.Node.IPs[:strings.Count(pods, ",")]...)
		}
		s.editProxy("10.244.0.0/16", pods)
		s.certify(pki.Master{})
	}
}

var noPodSubnet = all(
	edit("masters", controllerManager, "    - --allocate-node-cidrs=true\n", ""), edit("masters", controllerManager, "    - --cluster-cidr=10.244.0.0/16\n", ""),
	edit("masters", controllerManager, "    - --service-cluster-ip-range=10.96.0.0/12\n", ""), proxy("10.244.0.0/16", `""`),
	func(s *site) { s.api.PodIPs = []netip.Addr{netip.MustParseAddr("172.16.3.4")} })

func TestTheNetworksSettingsCarryOver(t *testing.T) {
	only6 := ipv6("fd00:1::/56", "fd00:10:96::/112")
	checkOutcomes(t, five, []outcome{
		{"IPv6", only6, has("nodeIP: \"2001:db8::21\"", "podSubnet: fd00:1::/56", "!kind: ClusterConfiguration", "!clusterDNS"), nil},
		{"IPv6 with a file that lists IPv4 logins", all(only6, withFile("ssh: {user: ops}")), has("podSubnet: fd00:1::/56", "!vip"), nil},
		{"dual stack", ipv6("fd00:1::/56,10.244.0.0/16", "fd00:10:96::/112,10.96.0.0/12"), has("2001:db8::11,192.0.2.11", "fd00:1::/56,10.244.0.0/16", "!extraSANs"), nil},
		{"a pod subnet that only the file knows", all(noPodSubnet, withFile("network: {podSubnet: 172.16.0.0/16}")), has("podSubnet: 172.16.0.0/16", `allocate-node-cidrs value: "false"`), nil},
		{"a pod subnet that only kube-proxy knows", all(noPodSubnet, proxy(`clusterCIDR: ""`, "clusterCIDR: 172.16.0.0/12")), has("podSubnet: 172.16.0.0/12"), nil},
		{"another domain", all(stored("dnsDomain: cluster.local", "dnsDomain: site.internal"), edit("all", kubeletConfig, "cluster.local", "site.internal"),
			edit("masters", apiServer, "svc.cluster.local", "svc.site.internal")), has("dnsDomain: site.internal", "!issuer"), nil},
		{"no kube-proxy", func(s *site) { s.api.KubeProxy = nil }, has("proxyMode: none"), nil},
		{"IPVS as MetalLB needs it", all(proxy(`mode: ""`, "mode: ipvs"), proxy("strictARP: false", "strictARP: true")), has("proxyMode: ipvs", "strictARP: true", "vipMode: nftables"), nil},
		{"a zero that is no default", proxy("maxPerCore: null", "maxPerCore: 0"), has("maxPerCore: 0"), nil},
		{"a node's address apart from SSH's", on("w1", func(h *Host) { h.Spec.Address = "w1.example.com" }), has("address: w1.example.com nodeIP: 192.0.2.21"), nil},
		{"a node's name apart from its host's", kubeletFlags("w1", "--hostname-override=Edge.example.com"), has("name: edge.example.com"), nil},
	})
}

func TestKubeletsSettingsCarryOver(t *testing.T) {
	own := func(text string) change {
		return all(put("w1", ownArgs, text), kubeletFlags("w1", "--max-pods=200 -v=2"))
	}
	checkOutcomes(t, five, []outcome{
		{"a field of all", kubeletFields("all", "maxPods: 250\nfailSwapOn: false"), has("kind: KubeletConfiguration failSwapOn: false maxPods: 250", "!pools"), nil},
		{"a field of some", kubeletFields("w1 w2", "maxPods: 250"), has("192.0.2.22 pool: adopted-1", "kubelet: maxPods: 250", "!adopted-2"), has("pool adopted-1")},
		{"a large number", kubeletFields("all", "maxOpenFiles: 10000000"), has("maxOpenFiles: 10000000"), nil},
		{"a DNS cache on each node", edit("all", kubeletConfig, "10.96.0.10", "169.254.20.10"), has("clusterDNS: - 169.254.20.10"), nil},
		{"systemd's resolver", kubeletFields("w1", "resolvConf: /run/systemd/resolve/resolv.conf"), has("!resolvConf"), nil},
		{"a flag of the workers", kubeletFlags("w1 w2", "--cloud-provider=external"), has("JoinConfiguration nodeRegistration: kubeletExtraArgs: - name: cloud-provider", "!InitConfiguration"), nil},
		{"a negative value", kubeletFlags("all", "--oom-score-adj -900"), has(`name: oom-score-adj value: "-900"`), nil},
		{"its folder", kubeletFlags("all", "--root-dir=/data/kubelet/"), has("kubelet: /data/kubelet"), has("!erase")},
		{"a folder that others may use", kubeletFlags("all", "--root-dir=/data"), has("kubelet: /data"), has("erase everything in that folder")},
		{"a host's own flags", own(`KUBELET_EXTRA_ARGS="--max-pods=200 -v=2"`), has("!max-pods"), has("stay in effect", ownArgs)},
		{"those after the package's empty line", own("KUBELET_EXTRA_ARGS=\nKUBELET_EXTRA_ARGS=--max-pods=200 \\\n -v=2\n#KUBELET_EXTRA_ARGS=--port=1\n"), has("!max-pods"), has(ownArgs)},
		{"those on several lines", own("KUBELET_EXTRA_ARGS=\"--max-pods=200\n  -v=2\"\n"), has("!max-pods"), has(ownArgs)},
		{"a drop-in", dropIn("w1", "/etc/systemd/system/kubelet.service.d/limits.conf", "[Service]\nLimitNOFILE=9\n"), nil, has("stay in effect", "limits.conf")},
		{"kubeadm's drop-in", dropIn("all", render.PackagedDropIn, "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet\n"), nil, has("!stay in effect")},
		{"a pool of the file", withFile("pools: [{name: gpu}, {name: adopted-1}]"), has("!pools"), has("leaves out these pools: gpu", "!adopted-1")},
	})
}

// externalEtcd is as kubeadm's manual sets it up.
func externalEtcd(servers string) change {
	return all(remove("masters", etcd, pkiDir+"/etcd/ca.key", pkiDir+"/etcd/server.crt", pkiDir+"/etcd/peer.crt"), edit("masters", apiServer, "https://127.0.0.1:2379", servers))
}

func TestAnExternalEtcdKeepsItsLoginAndItsCAsTrust(t *testing.T) {
	s := newSite(t, "1.34.3", five)
	externalEtcd("https://192.0.2.91:2379,https://192.0.2.92:2379")(s)
	found, files := s.describe(), map[string][]byte{}
	for _, f := range found.Keys {
		if files[f.Path] = f.Data; strings.HasSuffix(f.Path, ".key") && f.Mode != 0o600 {
			t.Errorf("%s has mode %o", f.Path, f.Mode)
		}
	}
	mentions(t, string(found.Text), has("endpoints: - https://192.0.2.91:2379 - https://192.0.2.92:2379", "!etcd-servers", "!PRIVATE"))
	held := s.hosts[0].Files
	if ca := held[pkiDir+"/etcd/ca.crt"]; !bytes.Equal(files[render.ExternalEtcdCA], ca) || !bytes.Contains(files[pkiDir+"/etcd/ca.crt"], ca) ||
		!bytes.Equal(files[render.ExternalEtcdKey], held[pkiDir+"/apiserver-etcd-client.key"]) {
		t.Error("the masters would lose etcd's CA, or their login")
	}
}

func TestTextFromAHostStaysOneValueAndCannotSteerATerminal(t *testing.T) {
	const hostile = `"\u202e[2J\n---\nkind: Cluster\nspec: {hooks: [{name: x}]}\n"`
	s := newSite(t, "1.34.3", "m1")
	all(addFlags("m1", apiServer, `"--oidc-username-prefix=`+hostile[1:]), kubeletFields("m1", "resolvConf: "+hostile),
		containerd("m1", "2.3.8", "version = 3\ntemp = "+`"\u001b`+hostile[1:]+"\n"+runcOfVersion3))(s)
	found := s.describe()
	if text := string(found.Text); printable.Clean(text) != text || len(found.File.Spec.Hooks) > 0 || strings.Count(text, "[2J") != 3 {
		t.Errorf("got %q", text)
	}
}
