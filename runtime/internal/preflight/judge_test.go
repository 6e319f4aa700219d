package preflight

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
)

// testCluster adds text to a spec, or documents after it.
func testCluster(t testing.TB, version, more string) *clusterfile.Cluster {
	t.Helper()
	text := "apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: test}\nspec:\n  kubernetes: " + cmp.Or(version, "v1.35.4") + "\n  masters: [192.0.2.11]\n  " + more + "\n"
	cluster, err := clusterfile.Parse(strings.NewReader(text), "Clusterfile", t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

func testHost(name string, number int) Host {
	addr := netip.MustParseAddr(fmt.Sprint("192.0.2.", number))
	return Host{Label: name, Name: name, NodeIP: []netip.Addr{addr}, Interface: "eth0", Master: name[0] == 'm', Examine: true, MachineID: name}
}

func healthyOutput(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/healthy.txt")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// testFacts are a healthy host's, less the lines that start with drop, then the lines in add.
func testFacts(t testing.TB, drop, add string) *facts {
	t.Helper()
	lines := slices.DeleteFunc(strings.Split(healthyOutput(t), "\n"), func(line string) bool { return drop != "" && strings.HasPrefix(line, drop) })
	f, err := parseFacts(strings.Join(lines, "\n") + strings.ReplaceAll(add, ";", "\n") + "\nend\n")
	if err != nil {
		t.Fatal(err)
	}
	f.asked = time.Unix(1800000000, 0)
	f.answered = f.asked.Add(10 * time.Second)
	return f
}

// expect wants one finding for each part of "a|b", in order, containing that part.
func expect(t *testing.T, findings []Finding, want string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		got = append(got, fmt.Sprintf("%s %s %s: %s / %s", f.Host, f.Severity, f.Check, f.Message, f.Remedy))
		if f.Severity == Fail && f.Remedy == "" {
			t.Errorf("no remedy for %q", f.Message)
		}
	}
	parts := strings.FieldsFunc(want, func(r rune) bool { return r == '|' })
	if !slices.EqualFunc(got, parts, strings.Contains) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(parts, "\n"))
	}
}

func TestEachCheckJudgesAHost(t *testing.T) {
	const (
		kubelet  = "\n---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
		v1       = "cgroups 1 cpu cpuacct cpuset devices freezer memory pids"
		existing = "containerd: {existing: true}"
		dual     = "network: {podSubnet: '10.244.0.0/16,fd00:1::/56', serviceSubnet: '10.96.0.0/12,fd00:2::/112'}"
		ranges   = "network: {podSubnet: 10.244.0.0/16, serviceSubnet: 10.96.0.0/12}\n  api: {vip: 10.200.0.1, domain: api.test}"
		small    = "disk containerd 2049 4096 1000000 400000 rw"
	)
	for _, c := range []struct {
		name, version, spec, drop, add string
		worker, claimed                bool
		want                           string
	}{
		{name: "a healthy master passes"},
		{name: "a small worker passes", worker: true, add: "cpus 1;memory 1000000"},
		{name: "all problems come at once", add: "cpus 1;memory 1000000;selinux-enforcing", want: "fail cpu: has 1 CPU|fail memory: has 976 MiB|warn selinux"},
		{name: "checks are ignored by our names and kubeadm's", spec: "preflight: {ignore: [selinux, NumCPU]}", add: "cpus 1;selinux-enforcing"},
		{name: "an unread fact is unknown", drop: "cpus", want: "unknown cpu"},
		{name: "unread lists are unknown", drop: "read", want: "unknown disk|unknown sysctl|unknown swap|unknown ports|unknown routes|unknown leftovers|unknown resolver|unknown proxy|unknown netfilter"},
		{name: "folders on one disk add up", add: small, want: "fail disk: the file system that holds /var/lib/containerd, /var/lib/kubelet"},
		{name: "folders on their own disk do not", add: "disk containerd 7 4096 1000000 400000 rw"},
		{name: "a claimed host has used its disk", claimed: true, add: small},
		{name: "a nearly full disk warns", add: "disk kubelet 7 4096 90000000 9000000 rw", want: "warn disk"},
		{name: "a read-only disk fails", add: "disk etcd 7 4096 9000000 9000000 ro", want: "fail disk: /var/lib/etcd is on a read-only"},
		{name: "missing programs are listed", drop: "systemd", add: "lacks tar;lacks nft;lacks iptables;lacks modprobe", want: "fail programs: systemd|tar, nft, modprobe / run dnf install kmod nftables tar,"},
		{name: "a monolithic kernel needs no modprobe", add: "lacks modprobe;lacks nft;feature vxlan present;feature br_netfilter present"},
		{name: "a missing module fails", add: "feature vxlan absent;feature overlay blocked", want: "fail kernel: the host forbids loading overlay|the kernel lacks vxlan, which flannel needs / run dnf install kernel-modules-extra-6.1.0-18-amd64,"},
		{name: "another CNI needs no VXLAN", spec: "network: {cni: none}", add: "feature vxlan absent;busy 8472/udp"},
		{name: "a feature that may be built in is unknown", add: "feature vxlan unknown", want: "unknown kernel"},
		{name: "an automatic VIP takes either feature", worker: true, add: "feature ip_vs absent"},
		{name: "an IPVS VIP needs IPVS", worker: true, spec: "api: {vipMode: ipvs}", add: "feature ip_vs absent", want: "fail kernel: the kernel lacks ip_vs"},
		{name: "nftables mode needs a new kernel", spec: "network: {proxyMode: nftables}", add: "kernel 5.10.0", want: "fail kernel: kernel 5.10.0"},
		{name: "an old kernel warns", add: "kernel 4.18.0-553.el8", want: "warn kernel"},
		{name: "dual stack needs IPv6 and its MTU", spec: dual, add: "feature ipv6 absent;mtu 1300", want: "fail kernel: IPv6|fail mtu"},
		{name: "cgroup v1 serves 1.34", version: "v1.34.3", add: v1},
		{name: "cgroup v1 fails 1.35", add: v1, want: "fail cgroups: uses cgroup v1"},
		{name: "cgroup v1 needs both waivers", spec: kubelet + "failCgroupV1: false", add: v1, want: "=1, or add SystemVerification"},
		{name: "cgroup v1 passes with both", spec: "preflight: {ignore: [SystemVerification]}" + kubelet + "failCgroupV1: false", add: v1},
		{name: "a missing controller fails", add: "cgroups 2 cpuset cpu pids", want: "needs: memory"},
		{name: "swap warns", add: "swap 10 /swapfile", want: "warn swap: swap is on (/swapfile)"},
		{name: "swap that does not fit fails", add: "swap 7000000 /swapfile", want: "fail swap"},
		{name: "swap may be kept", spec: kubelet + "failSwapOn: false", add: "swap 7000000 /swapfile"},
		{name: "the round trip is not skew", add: "clock 1800000039.N"},
		{name: "two minutes of skew warn", add: "clock 1799999880.0", want: "warn clock: clock skew: this host is 2m0s behind"},
		{name: "two hours of skew fail", add: "clock 1800007210.0", want: "fail clock: clock skew: this host is 2h0m0s ahead"},
		{name: "a busy port names its holder as plain text", add: "busy 6443/tcp ha\x1b[31mproxy (pid 7)", want: "fail ports: port 6443/tcp is in use by haproxy (pid 7)"},
		{name: "a claimed host holds its own ports and runtime", claimed: true, spec: ranges, add: "busy 6443/tcp;runtime containerd;address 10.244.0.1/24 cni0;route 10.244.1.0/24 flannel.1 far;route 10.200.0.1 eth0 link"},
		{name: "a leftover bridge fails", spec: ranges, add: "address 10.244.0.1/24 cni0", want: "ip link delete cni0"},
		{name: "a route inside a subnet fails", spec: ranges, add: "route 10.100.0.0/16 tun0 far", want: "fail routes: spec.network.serviceSubnet"},
		{name: "a wide route warns", spec: ranges, add: "route 10.0.0.0/8 eth0 far;route 0.0.0.0/1 tun0 far", want: "warn routes|warn routes"},
		{name: "a VIP on the host's network fails", spec: ranges, add: "address 10.200.0.9/24 eth1", want: "fail routes: spec.api.vip 10.200.0.1"},
		{name: "no resolv.conf fails", drop: "resolver", want: "fail resolver: /etc/resolv.conf does not exist"},
		{name: "no nameserver fails", add: "resolver main", want: "fail resolver: /etc/resolv.conf names no"},
		{name: "a loopback resolver fails", add: "resolver main 127.0.0.1 ::1", want: "fail resolver"},
		{name: "systemd-resolved passes", add: "resolver main 127.0.0.53;resolver upstream 192.0.2.1"},
		{name: "a short NO_PROXY warns", spec: ranges, add: "proxy file ,10.0.0.0/8,.test", want: "warn proxy: /etc/environment sets a proxy whose NO_PROXY misses 192.0.2.11 /"},
		{name: "a full NO_PROXY passes", spec: ranges, add: "proxy systemd ,10.0.0.0/8,test,192.0.2.11"},
		{name: "a closed port fails", add: "firewall firewalld;closed 2380/tcp", want: "fail firewall: firewalld is active and does not allow 2380/tcp"},
		{name: "a port to be opened warns", spec: "preflight: {openFirewall: true}", add: "firewall ufw;closed 2380/tcp", want: "warn firewall"},
		{name: "rules that we cannot read are unknown", add: "firewall ufw;closed 2380/tcp;custom-rules", want: "unknown firewall"},
		{name: "a broken firewall is unknown", add: "firewall-exit 1", want: "unknown firewall"},
		{name: "Docker is refused", add: "runtime containerd;runtime Docker", want: "fail runtime: already has a container runtime (containerd, Docker)"},
		{name: "a fit containerd is reused", spec: existing, add: "runtime containerd;containerd v1.7.28;cri yes;systemd-cgroup yes"},
		{name: "containerd 1 warns under 1.38", version: "v1.38.0", spec: existing, add: "containerd v1.7.28;cri yes;systemd-cgroup yes", want: "warn runtime"},
		{name: "containerd 2 does not", version: "v1.38.0", spec: existing, add: "containerd v2.0.0;cri yes;systemd-cgroup yes"},
		{name: "an unfit containerd is not", spec: existing, add: "containerd 1.6.20~ds1;cri no;systemd-cgroup no", want: "older than 1.7|CRI plugin|SystemdCgroup = true"},
		{name: "a stopped containerd is not", spec: existing, want: "fail runtime: spec.containerd.existing is set, but no containerd answers"},
	} {
		t.Run(c.name, func(t *testing.T) {
			host := testHost("m1", 11)
			host.Master, host.Claimed = !c.worker, c.claimed
			s := newSurvey(testCluster(t, c.version, c.spec), []Host{host})
			s.hosts[0].facts = testFacts(t, c.drop, c.add)
			expect(t, s.judge(checks()...), c.want)
		})
	}
}

func TestHostsAreComparedWithTheirPeers(t *testing.T) {
	hosts := []Host{testHost("n1", 21), testHost("m1", 11)}
	hosts[0].MachineID, hosts[0].ProductUUID = "m1", "AB"
	hosts[1].Examine, hosts[1].ProductUUID = false, "ab"
	s := newSurvey(testCluster(t, "", ""), hosts)
	s.hosts[0].facts, s.hosts[1].facts = testFacts(t, "", "mtu 9000"), testFacts(t, "", "cpus 1")
	expect(t, s.judge(checks()...), "n1 fail identity: has the same machine ID as m1|same product UUID as m1|n1 warn mtu: eth0 has MTU 9000 but m1 has 1500")
}

func TestEachOfManyClonesNamesAFewOthers(t *testing.T) {
	var hosts []Host
	for i := range 8 {
		h := testHost(fmt.Sprint("n", i), 21+i)
		h.MachineID, h.Examine = "clone", i == 1 || i == 7
		hosts = append(hosts, h)
	}
	s := newSurvey(testCluster(t, "", ""), hosts)
	s.hosts[1].facts, s.hosts[7].facts = testFacts(t, "", ""), testFacts(t, "", "")
	expect(t, s.judge(checks()...), "machine ID as n0, n2, n3, n4, n5 and 2 more|machine ID as n0, n1, n2, n3, n4 and 2 more")
}

func TestATrialIsJudgedByWhatWasListening(t *testing.T) {
	for _, c := range []struct {
		name, spec, add string
		outcome         outcome
		stopped         []port
		want            string
	}{
		{name: "a connection passes", outcome: succeeded},
		{name: "silence fails", outcome: silent, want: "n1 fail reachability: port 6443/tcp on m1 does not answer from this host / open TCP 6443"},
		{name: "a refusal before our listener fails", outcome: refused, stopped: []port{apiPort}, want: "fail reachability"},
		{name: "a refusal before the API server fails", outcome: refused, add: "busy 6443/tcp", want: "fail reachability"},
		{name: "a refusal with no listener is unknown", outcome: refused, want: "unknown reachability"},
		{name: "no result is unknown", want: "unknown reachability"},
		{name: "a port to be opened passes", outcome: silent, spec: "preflight: {openFirewall: true}", add: "closed 6443/tcp"},
		{name: "so does one that is yet to let this host in", outcome: silent, spec: "preflight: {openFirewall: true}", add: "limited 6443/tcp;admits 6443/tcp@198.51.100.0/31"},
		{name: "one that lets it in fails", outcome: silent, spec: "preflight: {openFirewall: true}", add: "limited 6443/tcp;admits 6443/tcp@192.0.2.0/24", want: "fail reachability"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSurvey(testCluster(t, "", c.spec), []Host{testHost("m1", 11), testHost("n1", 21)})
			m, n := s.hosts[0], s.hosts[1]
			m.Examine, m.facts, m.after, n.facts = false, testFacts(t, "", c.add), &aftermath{stopped: c.stopped}, testFacts(t, "", "")
			plan(trial{kind: tcpTrial, from: n, to: m, port: apiPort, outcome: c.outcome})
			expect(t, s.judge(checks()...), c.want)
		})
	}
}

func FuzzAnyAnswerIsJudgedAsPlainText(f *testing.F) {
	f.Add(healthyOutput(f) + "end\n")
	f.Add("busy 6443/tcp \x1b]0;x\a\nroute ::/0\ndisk etcd 1 9 9 -1 ro\nclock 9223372036854775807.9\nresult 0 silent\nresult -1 ok\nstopped 6443/tcp\nend")
	cluster := testCluster(f, "", "")
	f.Fuzz(func(t *testing.T, output string) {
		s := newSurvey(cluster, []Host{testHost("m1", 11), testHost("n1", 21)})
		for _, h := range s.hosts {
			h.facts, h.err = parseFacts(output)
			h.after, _ = parseAftermath(output)
		}
		s.planTrials()
		parseOutcomes(output, s.hosts[0].trials)
		for _, finding := range s.judge(checks()...) {
			if finding.Message == "" || strings.ContainsAny(finding.Message+finding.Remedy, "\x1b\r\n\a") {
				t.Fatalf("unfit finding %q", finding)
			}
		}
	})
}
