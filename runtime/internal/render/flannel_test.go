package render

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/snapshot"
)

func TestEachBackendHasItsSettingsPortAndMTU(t *testing.T) {
	for _, c := range []struct{ network, backend, ports, mtu string }{
		// Any other text would restart flannel in every existing cluster.
		{"flannel: {backend: vxlan, port: 8472}", `{"Type":"vxlan"}`, "[10250/tcp 8472/udp]", "1450"},
		{"flannel: {port: 4789}", `{"Type":"vxlan","Port":4789}`, "[10250/tcp 4789/udp]", "1450"},
		{"flannel: {backend: host-gw}", `{"Type":"host-gw"}`, "[10250/tcp]", "1500"},
		{"flannel: {backend: wireguard}", `{"Type":"wireguard","ListenPort":51820,"ListenPortV6":51820,"Mode":"ipv4"}`, "[10250/tcp 51820/udp]", "1420"},
	} {
		file, err := settings("network: {" + c.network + "}")
		if err != nil {
			t.Fatal(err)
		}
		cluster, err := New(file)
		if err != nil {
			t.Fatal(err)
		}
		if conf, _ := (view{Cluster: cluster}).FlannelNetwork(); !strings.HasSuffix(conf, `"Backend":`+c.backend+"}") {
			t.Errorf("%s: got %s, want %s", c.network, conf, c.backend)
		}
		if got := fmt.Sprint(FirewallPolicy(cluster, false).ForHosts); got != c.ports {
			t.Errorf("%s: opens %s, want %s", c.network, got, c.ports)
		}
		if conflist := rendered(t, file, Node{MTU: 1500}, PodNetworkPath); !strings.Contains(string(conflist), `"mtu": `+c.mtu) {
			t.Errorf("%s: want MTU %s in %s", c.network, c.mtu, conflist)
		}
	}
}

func TestWithoutBridgeFilterPodsRouteTheirOwnSubnetThroughTheHost(t *testing.T) {
	file, _ := settings("")
	cluster, err := New(file)
	if err != nil {
		t.Fatal(err)
	}
	data := cluster.PodNetwork().NodeFiles(Node{Traits: snapshot.Traits{NFTablesOnly: true}}, []string{"10.244.4.0/23", "fd00:0:0:3::/64"})[0].Data
	var conflist struct {
		Plugins []struct {
			Backend       string
			PortIsolation bool
			IPAM          struct{ Routes []struct{ Dst string } }
		}
	}
	const want = "{[{ true {[{0.0.0.0/0} {10.244.5.0/24} {10.244.4.0/24} {::/0} {fd00:0:0:3:8000::/65} {fd00:0:0:3::/65}]}} {nftables false {[]}}]}"
	if err := json.Unmarshal(data, &conflist); err != nil || fmt.Sprint(conflist) != want {
		t.Errorf("got %v, %v\nwant %s", conflist, err, want)
	}
}

func TestATraitChangesOnlyTheHostThatHasIt(t *testing.T) {
	file, err := settings("registry: {local: {enabled: true}}")
	if err != nil {
		t.Fatal(err)
	}
	confines, nftables := snapshot.Traits{Confines: true}, snapshot.Traits{NFTablesOnly: true}
	for _, c := range []struct {
		node       Node
		path, text string
		with       bool
	}{
		{Node{Traits: confines}, "/etc/containerd/config.toml", "enable_selinux = true", true},
		{Node{Traits: confines}, Kubernetes + "manifests/installer-vip.yaml", "spc_t", true},
		{Node{Traits: confines, Master: true}, RegistryManifest, "spc_t", true},
		{Node{Traits: confines, Master: true}, KubeadmLocalPath, patchesDir, true},
		{Node{Traits: confines}, own + "/host.env", "\nCONFINES=yes\n", true},
		{Node{Traits: snapshot.Traits{ConfinesMount: true}}, units + "kubelet.service", "\nSELinuxContext=", true},
		{Node{Traits: nftables}, own + "/host.env", "\nNFTABLES_ONLY=yes\n", true},
		{Node{Traits: nftables}, units + "kubelet.service", "--node-labels=" + snapshot.NFTablesLabel + "= ", true},
		{Node{Traits: nftables}, "/etc/sysctl.d/99-zz-installer.conf", "net.bridge", false},
		{Node{Traits: nftables}, "/etc/modules-load.d/installer.conf", "br_netfilter", false},
	} {
		for n, want := range map[*Node]bool{&c.node: c.with, {Master: c.node.Master}: !c.with} {
			if data := rendered(t, file, *n, c.path); strings.Contains(string(data), c.text) != want {
				t.Errorf("%+v: want %q in %s to be %t:\n%s", n.Traits, c.text, c.path, want, data)
			}
		}
	}
}
