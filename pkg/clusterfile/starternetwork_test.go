package clusterfile

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

// hostsFrom gives the listed hosts, and after them enough from first on to make count.
func hostsFrom(t *testing.T, listed, first string, count int) []Host {
	t.Helper()
	hosts, err := ParseHosts(listed)
	if err != nil {
		t.Fatal(err)
	}
	for ip := netip.MustParseAddr(first); len(hosts) < count; ip = ip.Next() {
		hosts = append(hosts, Host{Address: ip.String()})
	}
	return hosts
}

func TestTheStartersPodSubnetHoldsTwiceTheHosts(t *testing.T) {
	const v4, v6 = "198.18.0.1", "2001:db8::1"
	for _, c := range []struct {
		listed, first string
		hosts         int
		// want is empty if the file leaves the subnets to the defaults.
		want string
	}{
		{"", v4, 1, ""},
		{"", v4, 128, ""},
		{"", "10.244.0.1", 128, "172.28.0.0/16 172.29.0.0/16"},
		{"", v4, 129, "10.244.0.0/15 10.96.0.0/12"},
		{"", v4, 256, "10.244.0.0/15 10.96.0.0/12"},
		{"", v4, 257, "10.244.0.0/14 10.96.0.0/12"},
		{"", v4, 513, "10.240.0.0/13 10.96.0.0/12"},
		{"", v4, 5000, "10.192.0.0/10 10.96.0.0/12"},
		{"", "10.245.0.1", 200, "100.64.0.0/15 10.96.0.0/12"},
		{"", "10.100.0.1", 200, "10.244.0.0/15 172.29.0.0/16"},
		{"172.29.0.1", "10.100.0.1", 200, "10.244.0.0/15 172.21.0.0/16"},
		{"100.100.0.1", "10.200.0.1", 5000, "10.128.0.0/10 10.96.0.0/12"},
		{"100.100.0.1,10.130.0.1", "10.200.0.1", 5000, "10.0.0.0/10 10.96.0.0/12"},
		{"m1,m2,m3", v4, 300, "10.244.0.0/14 10.96.0.0/12"},
		{"", v6, 128, ""},
		{"", v6, 129, "fd00:10:244::/55 fd00:10:96::/112"},
		{"", v6, 5000, "fd00:10:244::/50 fd00:10:96::/112"},
		{"fd00:10:96::1", "fd00:10:244:100::1", 200, "fd00:100:64::/55 fd00:100:96::/112"},
	} {
		t.Run(fmt.Sprint(c.hosts, " from ", c.first, " ", c.listed), func(t *testing.T) {
			hosts := hostsFrom(t, c.listed, c.first, c.hosts)
			text, err := Starter("a", DefaultVersion(), hosts[:1], hosts[1:], SSH{})
			if err != nil {
				t.Fatal(err)
			}
			// Validation has the rules about overlaps, and the controller manager's limit.
			network, got := mustParse(t, string(text)).Spec.Network, ""
			if strings.Contains(string(text), "\n  network:\n") {
				got = fmt.Sprint(network.PodSubnet, network.ServiceSubnet)
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestTheStarterSaysWhatToDoIfNoPodSubnetIsSpare(t *testing.T) {
	hosts := hostsFrom(t, "100.100.0.1,10.130.0.1,10.1.0.1", "10.200.0.1", 5000)
	_, err := Starter("a", DefaultVersion(), hosts[:1], hosts[1:], SSH{})
	if err == nil || !strings.HasPrefix(err.Error(), "spec.network.podSubnet: 5000 hosts need a /10") {
		t.Errorf("got %v", err)
	}
}

func TestAFileWithMoreHostsThanItsPodSubnetHoldsIsRefused(t *testing.T) {
	const dual = "  network: {podSubnet: '10.244.0.0/15,fd00:10:244::/56'}\n"
	for _, c := range []struct{ more, want string }{
		{"  nodes: [10.0.0.1-10.0.0.255]\n", ""},
		{"  nodes: [10.0.0.1-10.0.1.0]\n", "spec.network.podSubnet: 10.244.0.0/16 is too small to give 257 hosts a /24 each; use a /15 or larger"},
		{"  nodes: [10.0.0.1-10.0.1.0]\n  network: {podSubnet: 10.244.0.0/15}\n", ""},
		{"  nodes: [10.0.0.1-10.0.1.0]\n" + dual, "fd00:10:244::/56 is too small to give 257 hosts a /64 each; use a /55 or larger"},
	} {
		if _, err := tryParse(minimal + c.more); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.more, err, c.want)
		}
	}
}
