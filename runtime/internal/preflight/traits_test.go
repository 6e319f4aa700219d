package preflight

import (
	"net/netip"
	"testing"

	"github.com/installer/installer/runtime/internal/snapshot"
)

func TestTraitsAndBackendsDecideWhatAHostNeeds(t *testing.T) {
	const hostGW, wireGuard = "network: {flannel: {backend: host-gw}}", "network: {flannel: {backend: wireguard}}"
	nftables, confines := snapshot.Traits{NFTablesOnly: true}, snapshot.Traits{Confines: true}
	for _, c := range []struct {
		name, spec, add, peer, want string
		traits                      snapshot.Traits
	}{
		{name: "nftables alone will do", traits: nftables, add: "feature br_netfilter absent;lacks iptables"},
		{name: "portmap then needs nft", traits: nftables, add: "lacks nft", want: "fail programs"},
		{name: "and kube-proxy a newer kernel", traits: nftables, add: "kernel 5.10.0", want: "older than 5.13"},
		{name: "a policy for containers leaves nothing to say", traits: confines, add: "selinux-enforcing"},
		{name: "without one they are not confined", add: "selinux-enforcing", want: "warn selinux: SELinux is enforcing, but will not confine containers"},
		{name: "nor by a containerd that does not label", spec: "containerd: {existing: true}", traits: confines, add: "selinux-enforcing;cri-selinux no", want: "enable_selinux"},
		{name: "labels need restorecon", traits: confines, add: "selinux-enforcing;lacks restorecon", want: "fail selinux"},
		{name: "WireGuard needs its module", spec: wireGuard, add: "feature wireguard absent;feature vxlan absent", want: "lacks wireguard"},
		{name: "and its port", spec: wireGuard, add: "feature wireguard module;busy 51820/udp;busy 8472/udp", want: "51820/udp is in use"},
		{name: "host-gw needs no module and no port", spec: hostGW, add: "feature vxlan absent;busy 8472/udp", peer: "192.0.2.99"},
		{name: "but one link", spec: hostGW, add: "route 198.51.100.0/24 eth0 far", peer: "198.51.100.7", want: "does not lead straight to w9"},
		{name: "and no firewalld", spec: hostGW, add: "firewall firewalld", want: "fail flannel: with host-gw, firewalld"},
		{name: "VMware's network may drop the usual port", add: "vmxnet3", want: "warn flannel"},
		{name: "but no other", spec: "network: {flannel: {port: 8473}}", add: "vmxnet3"},
	} {
		t.Run(c.name, func(t *testing.T) {
			hosts := []Host{testHost("m1", 11)}
			hosts[0].Traits = c.traits
			if c.peer != "" {
				hosts = append(hosts, Host{Label: "w9", NodeIP: []netip.Addr{netip.MustParseAddr(c.peer)}})
			}
			s := newSurvey(testCluster(t, "", c.spec), hosts)
			s.hosts[0].facts = testFacts(t, "", c.add)
			expect(t, s.judge(check{"programs", judgePrograms}, check{"kernel", judgeKernel}, check{"ports", judgePorts},
				check{"flannel", judgeFlannel}, check{"selinux", judgeSELinux}), c.want)
		})
	}
}
