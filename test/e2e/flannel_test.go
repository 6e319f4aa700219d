package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// TestFlannel makes a cluster with VXLAN on another port, and then one with host-gw. Containers share this machine's kernel,
// so s1 only poses as a host with nftables alone, and n1 as one with SELinux's policy for containers.
func TestFlannel(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1, spares: 1}, "--ipv6")
	l.sh("s1", `mkdir -p "/lib/modules/$(uname -r)"
		echo kernel/net/netfilter/nf_tables.ko: >"/lib/modules/$(uname -r)/modules.dep"
		printf 'kernel/%s.ko\n' vxlan nf_tables nf_conntrack >"/lib/modules/$(uname -r)/modules.builtin"
		sysctl -qw net.bridge.bridge-nf-call-iptables=0 net.bridge.bridge-nf-call-ip6tables=0`)
	blank := map[string][]string{}
	for _, host := range l.hosts {
		blank[host] = l.inventory(host)
	}
	l.edit("100.64.0.0/16", "100.64.0.0/16,fd64::/56", "198.19.0.0/22", "198.19.0.0/22,fd19::/112", "  network:\n", "  network:\n    flannel: {port: 8473}\n")
	systemPods := func(l lab, host string) []string {
		return strings.Fields(l.get("{.items[*].metadata.name}", "pods", "-A", "-l", "pod-template-generation", "--field-selector", "spec.nodeName="+host))
	}

	l.step("VXLAN uses the port", func(l lab) {
		l.apply()
		for _, link := range []string{"flannel.1", "flannel-v6.1"} {
			l.mentions(link, l.sh("n1", `ip -d link show "$1"`, link), "dstport 8473")
		}
	})
	l.check("a live cluster refuses another port or backend by name", func(l lab) {
		for setting, field := range map[string]string{"port: 8474": "port", "backend: host-gw": "backend"} {
			l.write("other", l.replaced(l.read("Clusterfile"), "port: 8473", setting))
			refusal := l.installer(refused, "apply", "-f", "other", "--yes").stderr
			l.t.Log(refusal)
			l.mentions("the refusal", refusal, "spec.network.flannel."+field)
		}
	})
	l.step("a host with nftables alone joins and no other pod restarts", func(l lab) {
		before := append(systemPods(l, "m1"), systemPods(l, "n1")...)
		l.t.Log(l.installer(done, "join", "--nodes", l.ip("s1")).output())
		l.same("the other nodes' pods", append(systemPods(l, "m1"), systemPods(l, "n1")...), before)
		l.mentions("its pods", strings.Join(systemPods(l, "s1"), " "), "kube-proxy-nftables-", "kube-flannel-ds-nftables-")
		l.mentions("its tables", l.sh("s1", "nft list tables"), "ip kube-proxy", "ip flannel-ipv4")
		l.equal("its bridge's filter", l.sh("s1", "sysctl -n net.bridge.bridge-nf-call-iptables"), "0")
	})
	l.check("its pods reach another node", func(l lab) { l.podReachesService("s1", "n1") })
	l.check("its pods reach each other and themselves by every kind of address", func(l lab) { l.podsOfOneNodeReachEachOther("s1", "m1") })
	l.check("a second apply changes nothing", func(l lab) { l.secondApplyChangesNothing(l.hosts...) })
	l.check("a deleted copy is drift and comes back", func(l lab) {
		l.kubectl("delete", "-n", "kube-flannel", "daemonset/kube-flannel-ds-nftables")
		l.mentions("the plan", l.installer(drifted, "apply", "--dry-run", "--exit-code").output(), "kube-flannel-ds-nftables is missing")
		l.installer(done, "apply")
	})
	l.check("new settings reach the copy and pods that SELinux would confine are freed", func(l lab) {
		for _, host := range []string{"m1", "n1"} {
			l.sh(host, "sed -i s/CONFINES=no/CONFINES=yes/ /etc/installer/host.env")
		}
		l.write("Clusterfile", l.read("Clusterfile")+"metricsBindAddress: 127.0.0.1:10349\n---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"+
			"scheduler: {extraArgs: [{name: v, value: '1'}]}\n")
		strays := func() []string {
			events := l.get(`{range .items[*]}{.message}{"\n"}{end}`, "events", "-A", "--field-selector", "reason=Scheduled")
			return slices.DeleteFunc(lines(events), func(e string) bool {
				return !strings.Contains(e, "/kube-proxy-") || strings.Contains(e, "nftables") || !strings.HasSuffix(e, " to s1")
			})
		}
		before := strays()
		l.t.Log(l.installer(done, "apply", "--yes").output())
		l.same("the original's pods that got to s1", strays(), before)
		for host, mode := range map[string]string{"n1": "iptables", "s1": "nftables"} {
			l.equal("kube-proxy's mode on "+host, l.sh(host, "curl -sS -m 5 http://127.0.0.1:10349/proxyMode"), mode)
		}
		const types = `{range .items[*]}{.metadata.name}={.spec.securityContext.seLinuxOptions.type} {end}`
		l.eventually("the system's pods are not confined", time.Minute, func(l lab) {
			l.mentions("their types", l.get(types, "pods", "-n", "kube-system"), "kube-apiserver-m1=spc_t", "kube-scheduler-m1=spc_t", "installer-vip-n1=spc_t", "installer-vip-s1= ")
			l.mentions("flannel's type", l.get(types, "pods", "-n", "kube-flannel", "--field-selector", "spec.nodeName=n1"), "=spc_t")
		})
		l.settled()
	})
	reset := func(l lab) {
		l.installer(done, "reset", "--yes")
		for _, host := range l.hosts {
			l.check("nothing is left on "+host, func(l lab) { l.holdsExactly(host, blank[host]) })
		}
	}
	l.step("reset", reset)

	l.step("host-gw routes whole packets with no tunnel", func(l lab) {
		l.edit("port: 8473", "backend: host-gw")
		l.apply()
		l.equal("the tunnels", l.sh("n1", "ip link show type vxlan"), "")
		l.mentions("the routes", l.sh("n1", "ip route show root 100.64.0.0/16"), "via "+l.ip("m1"), "via "+l.ip("s1"))
		l.mentions("the pods' settings", l.sh("n1", "cat /etc/cni/net.d/10-installer.conflist"), `"mtu": `+l.sh("n1", "cat /sys/class/net/eth0/mtu"))
		l.podReachesService("n1", "s1")
		l.settled()
	})
	l.step("reset of host-gw", reset)
}

// podsOfOneNodeReachEachOther calls the pod's own address first, since a redirect would then spoil the calls after it.
func (l lab) podsOfOneNodeReachEachOther(host, outsider string) {
	client, server := unique("client"), unique("server")
	l.create(pod(client, host, ""), l.replaced(pod(server, host, ""), "imagePullPolicy:", "ports: [{containerPort: 8080, hostPort: 8088}], imagePullPolicy:"),
		object("v1", "Service", server, `{type: NodePort, ipFamilyPolicy: PreferDualStack, selector: {app: `+server+`}, ports: [{port: 8080, nodePort: 30080}]}`))
	l.running(client, 1)
	l.running(server, 1)
	reaches := func(from, address, port string) {
		l.eventually(fmt.Sprintf("%s reaches %s on port %s", from, address, port), 30*time.Second, func(l lab) {
			l.mentions("the reply", l.kubectl("exec", from, "--", "sh", "-c", `printf 'GET / HTTP/1.0\r\n\r\n' | timeout 5 nc "$0" "$1"`, address, port), server)
		})
	}
	for _, address := range strings.Fields(l.get("{.status.podIPs[*].ip}", "pod", server)) {
		reaches(client, address, "8080")
	}
	for _, address := range strings.Fields(l.get("{.spec.clusterIPs[*]}", "service", server)) {
		reaches(client, address, "8080")
		reaches(server, address, "8080")
	}
	reaches(client, l.ip(host), "8088")
	for _, port := range []string{"8088", "30080"} {
		l.equal("the answer on port "+port, l.sh(outsider, `curl -sS -m 10 "http://$1:$2/"`, l.ip(host), port), server)
	}
	l.kubectl("delete", "pod/"+client, "pod/"+server, "service/"+server)
}

// TestWireGuard has a VM as its master, since every host needs the module.
func TestWireGuard(t *testing.T) {
	l := up(t, layout{masters: 1, vms: 2})
	l.edit("  network:\n", "  network:\n    flannel: {backend: wireguard, port: 51900}\n    policy: none\n")
	l.check("a kernel without the module is refused", func(l lab) {
		if l.trySh("m1", "unshare --net ip link add probe type wireguard").code == 0 {
			l.t.Skip("this machine's kernel has WireGuard")
		}
		l.mentions("the refusal", l.installer(refused, "apply", "--dry-run").stderr, "m1", "wireguard")
	})
	l.edit(l.entry("v1"), "", l.entry("m1"), l.entry("v1"), "SystemVerification\n", "SystemVerification\n      - cpu\n      - memory\n")
	l.step("pods' packets travel in the tunnel", func(l lab) {
		l.t.Log(l.installer(done, "apply").output())
		l.mentions("the tunnel", l.sh("v2", "ip -d link show flannel-wg; ss -Hlun"), "wireguard", "mtu 1420", ":51900")
		l.mentions("the pods' settings", l.sh("v2", "cat /etc/cni/net.d/10-installer.conflist"), `"mtu": 1420`)
		l.podReachesService("v1", "v2")
	})
	l.check("delete removes the tunnel and its key", func(l lab) {
		// An emulated master has one CPU, and so no room for a second CoreDNS.
		l.lab(operator("kubectl", "scale", "-n", "kube-system", "deployment/coredns", "--replicas=1")...)
		l.installer(done, "delete", "--nodes", "v2", "--yes")
		l.equal("left", l.sh("v2", "ip link show type wireguard; ls /run/flannel 2>/dev/null || true"), "")
	})
}
