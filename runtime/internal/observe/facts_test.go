package observe

import (
	"encoding/base64"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

const answer = `system Node-1 aarch64
machine-id abc
address 2: eth0    inet 192.0.2.11/24 brd 192.0.2.255 scope global eth0\       valid_lft forever
address 2: eth0    inet6 2001:db8::99/64 scope global temporary dynamic \       valid_lft 5sec
link 2: eth0@if7: <BROADCAST,UP> mtu 1450 qdisc noqueue state UP
swap /swapfile file 1024 0 -2
unit containerd active
unit kubelet 
unit installer-backup.timer inactive
wrong-sysctl net.ipv4.ip_forward is 0
etcd-flag     - --initial-cluster=m1=https://192.0.2.11:2380
etcd-flag     - --initial-cluster-state=existing
made 2c3d  /var/lib/kubelet/config.yaml
stamp /etc/installer/done/pod-network:fd00::/64
etcd-data yes
image registry.k8s.io/pause:3.10
sandbox       sandbox = 'example.com/pause:3'
path full /var/lib/etcd
sum 0a1b  /etc/hosts
vip-masters bm90IGpzb24=
end
`

func TestTheProbesAnswerBecomesFacts(t *testing.T) {
	want := &snapshot.Facts{
		Hostname: "node-1", Arch: "arm64", MachineID: "abc", Swap: true, Active: []string{"containerd"}, EtcdData: true,
		Addresses: []snapshot.Address{{IP: netip.MustParseAddr("192.0.2.11"), Subnet: netip.MustParsePrefix("192.0.2.0/24"), Interface: "eth0", MTU: 1450}},
		Stamps:    map[string]string{"pod-network": "fd00::/64"}, Sums: map[string]string{"/etc/hosts": "0a1b"},
		Paths:  map[string]snapshot.PathKind{"/var/lib/etcd": snapshot.FullFolder},
		Unsure: []string{"kubelet"}, WrongSysctls: []string{"net.ipv4.ip_forward is 0"}, EtcdSealed: true,
		Made:   map[string]string{"/var/lib/kubelet/config.yaml": "2c3d"},
		Images: []string{"registry.k8s.io/pause:3.10"}, Sandbox: "example.com/pause:3",
	}
	if got, err := parseFacts([]byte(answer)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAnAnswerThatIsCutShortIsNeverAHostWithLessOnIt(t *testing.T) {
	for n := range len(answer) {
		if _, err := parseFacts([]byte(answer[:n])); err == nil {
			t.Errorf("%q passed", answer[:n])
		}
	}
}

func TestARecordThatCannotBeReadIsNeverAMissingOne(t *testing.T) {
	f, err := parseFacts([]byte("host-record \ncluster-record e30=\nend\n"))
	if err != nil || !slices.Equal(f.DamagedRecords, []string{record.HostPath, record.ClusterPath}) {
		t.Fatalf("got %+v, %v", f, err)
	}
	if why := new(snapshot.Snapshot).Foreign(&snapshot.Host{Facts: f}, record.Identity{}); !strings.Contains(why, "host.json is damaged") {
		t.Errorf("the host passes for blank: %q", why)
	}
	for line, want := range map[string]string{
		"host-record !!": "host-record",
		"cluster-record " + base64.StdEncoding.EncodeToString([]byte(`{"format": 99}`)): "use a newer installer",
	} {
		if _, err := parseFacts([]byte(line + "\nend\n")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestAnEtcdThatKnowsItsPeersOrMayFoundIsNotSealed(t *testing.T) {
	for _, pair := range [][2]string{{"existing", "new"}, {":2380", ":2380,m2=https://192.0.2.12:2380"}, {"--initial-cluster-state", "--other"}} {
		if f, err := parseFacts([]byte(strings.Replace(answer, pair[0], pair[1], 1))); err != nil || f.EtcdSealed {
			t.Errorf("with %s it is sealed, or %v", pair[1], err)
		}
	}
}

func FuzzParseFacts(f *testing.F) {
	for _, seed := range []string{answer, "link mtu\naddress\nsandbox\npath\nend\n", "system \x1b[2Jm1 x86_64\nend\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, out []byte) {
		if facts, err := parseFacts(out); err == nil && strings.ContainsAny(facts.Hostname+facts.Arch, "\x1b\n") {
			t.Errorf("control characters in %+v", facts)
		}
	})
}
