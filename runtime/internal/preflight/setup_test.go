package preflight

import (
	"slices"
	"testing"

	"github.com/installer/installer/runtime/internal/record"
)

func TestWhatOthersSetUpIsJudged(t *testing.T) {
	const (
		flannel = "network: {podSubnet: 10.244.0.0/16}"
		noCNI   = "network: {podSubnet: 10.244.0.0/16, cni: none}"
		nftDrop = "rule nft table inet filter {;rule nft chain fwd {;rule nft type filter hook forward priority filter;rule nft policy drop;"
		reject  = "rule iptables-nft :FORWARD ACCEPT;rule iptables-nft -A FORWARD -j REJECT"
		ours    = "link cni0;link flannel.1;chain KUBE-SERVICES;chain FLANNEL-FWD;rule iptables-nft :FORWARD DROP;" +
			"rule iptables-nft -A FORWARD -j FLANNEL-FWD;rule iptables-nft -A FLANNEL-FWD -s 10.244.0.0/16 -j ACCEPT"
		readOnly = "folder /usr/local/bin /usr/local/bin unwritable /usr ro,relatime,rw;folder /usr/libexec/kubernetes /usr/libexec unwritable /usr ro"
	)
	for _, c := range []struct {
		name, spec, add  string
		claimed, nftOnly bool
		want             string
	}{
		{name: "one cause is one finding", add: readOnly, want: "fail disk: cannot install into /usr/local/bin, /usr/libexec/kubernetes: /usr is mounted read-only"},
		{name: "a member may have all that it needs", claimed: true, add: readOnly, want: "warn disk"},
		{name: "an immutable file", add: "folder /etc/hosts /etc/hosts unwritable", want: "chattr -i /etc/hosts"},
		{name: "no room for programs", add: "folder /opt/cni/bin /opt programs / rw 4096 900000 256", want: "/ has 1 MiB free"},
		{name: "a sound folder", add: "folder /opt/cni/bin /opt programs / rw,errors=remount-ro 4096 900000 800000"},
		{name: "a member's own network", claimed: true, add: ours + ";link cali1234;chain cali-INPUT"},
		{name: "an earlier cluster", add: ours, want: "fail leftovers: has what an earlier cluster's flannel or k3s left behind (links: cni0, flannel.1;|warn leftovers"},
		{name: "Cilium's links", add: "link cilium_host", want: "fail leftovers"},
		{name: "Cilium's rules alone", add: "chain CILIUM_INPUT", want: "warn leftovers"},
		{name: "the user's own network comes back", spec: noCNI, add: "link cilium_host;link tunl0"},
		{name: "Calico's route", add: "link vxlan.calico;route 10.244.3.0/26 - far", want: "reboot the host if Calico left that behind|warn leftovers"},
		{name: "Docker that is gone", add: "link docker0", want: "warn leftovers: has what Docker left"},
		{name: "Docker that is not", spec: "preflight: {ignore: [runtime]}", add: "link docker0;runtime Docker"},
		{name: "k3s", spec: noCNI, add: "rival k3s", want: "fail leftovers: k3s.service"},
		{name: "nftables drops", add: nftDrop, want: "fail netfilter: nftables' chain inet filter fwd drops packets between pods, by its policy / run nft insert rule inet filter fwd ip saddr 10.244.0.0/16 accept and"},
		{name: "nftables may drop", add: nftDrop + "rule nft ip saddr @ours accept", want: "warn netfilter"},
		{name: "nftables lets pods only call out", add: nftDrop + "rule nft iifname cni0 accept", want: "fail netfilter"},
		{name: "and be called", add: nftDrop + "rule nft iifname cni0 accept;rule nft oifname cni0 accept"},
		{name: "another network may bypass it", spec: noCNI, add: nftDrop, want: "warn netfilter"},
		{name: "flannel beats iptables' policy", add: "rule iptables-nft :FORWARD DROP;rule nft table ip filter {;rule nft chain FORWARD {;rule nft type filter hook forward priority 0;rule nft policy drop"},
		{name: "but not without iptables' modules", nftOnly: true, add: "rule iptables-nft :FORWARD DROP", want: "fail netfilter"},
		{name: "nor in the other kind", add: "rule iptables-legacy :FORWARD DROP", want: "fail netfilter: the chain FORWARD of iptables-legacy"},
		{name: "on a legacy host it should", add: "iptables-backend legacy;rule iptables-legacy :FORWARD DROP", want: "warn netfilter"},
		{name: "it beats no rule", add: reject, want: `by the rule "-A FORWARD -j REJECT" / run iptables-nft -I FORWARD -s 10.244.0.0/16 -j ACCEPT and`},
		{name: "a firewall's rules have their own check", add: "firewall ufw;" + reject},
		{name: "IPv6 is not used", add: "rule ip6tables-legacy :FORWARD DROP"},
		{name: "the next boot", add: "rules-file saved-iptables /etc/iptables/rules.v4;rule saved-iptables :FORWARD ACCEPT;rule saved-iptables -A FORWARD -j DROP",
			want: "warn netfilter: after a boot, which loads /etc/iptables/rules.v4,"},
		{name: "pods cannot reach the API", add: "rule iptables-nft :INPUT DROP;rule iptables-nft -A INPUT -s 192.0.2.0/24 -j ACCEPT", want: "keeps this host's pods from its API server"},
		{name: "a flush", add: "flushes ExecStop", want: "warn netfilter: nftables.service runs flush ruleset (in ExecStop)"},
		{name: "unread rules", add: "rules-unread nft", want: "unknown netfilter"},
		{name: "forwarding that the install turns on", add: "setting net/ipv4/ip_forward 0;setting net/ipv4/conf/eth0/forwarding 0"},
		{name: "forwarding that it does not", add: "setting net/ipv4/ip_forward 1;setting net/ipv4/conf/eth0/forwarding 0", want: "fail sysctl: net/ipv4/conf/eth0/forwarding"},
		{name: "no namespaces", add: "setting user/max_net_namespaces 0", want: "fail sysctl"},
		{name: "a strict filter with a straight route", add: "way-to 192.0.2.12 eth0"},
		{name: "a strict filter with another", add: "way-to 192.0.2.12 eth1", want: "warn sysctl: rp_filter is strict"},
		{name: "a loose one", add: "way-to 192.0.2.12 eth1;setting net/ipv4/conf/eth0/rp_filter 2"},
	} {
		t.Run(c.name, func(t *testing.T) {
			host, spec := testHost("m1", 11), c.spec
			host.Claimed, host.Traits.NFTablesOnly = c.claimed, c.nftOnly
			if spec == "" {
				spec = flannel
			}
			s := newSurvey(testCluster(t, "", spec), []Host{host})
			s.hosts[0].facts = testFacts(t, "", c.add)
			expect(t, s.judge(checks()...), c.want)
		})
	}
}

func TestOnlyFoldersThatMustBeWrittenAreAsked(t *testing.T) {
	const moved = "\n---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\ncontrollerManager: {extraArgs: [{name: flex-volume-plugin-dir, value: /opt/flex}]}"
	for _, c := range []struct {
		host, version, spec string
		plugins             bool
	}{{"m1", "v1.35.4", "", true}, {"n1", "v1.35.4", "", false}, {"m1", "v1.36.1", "", false}, {"m1", "v1.35.4", moved, false}} {
		host := testHost(c.host, 11)
		host.Record = record.Host{Files: []string{"/usr/local/bin/kubelet"}, Contents: []string{"/var/lib/kubelet", "/opt/containerd", volumePlugins}}
		want := []string{"/etc", "/etc/installer", volumePlugins, "/usr/local/bin"}
		if !c.plugins {
			want = slices.Delete(want, 2, 3)
		}
		s := newSurvey(testCluster(t, c.version, c.spec), []Host{host})
		if got := s.writtenFolders(s.hosts[0]); !slices.Equal(got, want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
