package lab

import (
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/test/internal/assets"
)

func TestHostsHaveTheirDocumentedAddresses(t *testing.T) {
	layout := Layout{Masters: 3, Nodes: 1, Spares: 1, VMs: 1, Bastion: true}
	for name, want := range map[string]string{
		"m1": "198.18.0.11 198.19.128.11 fd18::11", "m3": "198.18.0.13 198.19.128.13 fd18::13",
		"n1": "198.18.1.1 198.19.129.1 fd18::1:1", "s1": "198.18.2.1 198.19.130.1 fd18::2:1",
		"v1": "198.18.3.1 198.19.131.1 fd18::3:1", "b1": "198.18.4.1 198.19.132.1 fd18::4:1",
	} {
		h, err := layout.Host(name)
		if got := h.IP().String() + " " + h.SecondIP().String() + " " + h.IPv6().String(); err != nil || got != want {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
	if _, err := layout.Host("n2"); err == nil || !strings.Contains(err.Error(), "m1, m2, m3, n1") {
		t.Errorf("an absent host gave %v", err)
	}
}

func TestTheLargestLabSharesNoAddressAndLeavesTheVIPOffItsLinks(t *testing.T) {
	layout := Layout{Masters: mostOfAKind, Nodes: mostOfAKind, Spares: mostOfAKind, VMs: mostOfAKind, Bastion: true, IPv6: true, SecondNIC: true}
	seen := map[string]bool{gateway: true, gatewayV6: true, gatewaySecond: true}
	for _, h := range layout.hosts() {
		names := []string{h.productUUID()}
		for _, card := range layout.nics(h) {
			names = append(names, card.mac, card.port)
			for _, address := range card.addresses {
				names = append(names, address.Addr().String())
				if address.Contains(netip.MustParseAddr("198.19.255.254")) {
					t.Fatalf("%s holds the VIP", address)
				}
			}
		}
		for _, name := range names {
			if seen[name] {
				t.Fatalf("%s reuses %s", h, name)
			}
			seen[name] = true
		}
	}
}

func TestImpossibleCountsAreRefused(t *testing.T) {
	for _, layout := range []Layout{{}, {Masters: 1, Nodes: -1}, {Masters: 1, VMs: mostOfAKind + 1}} {
		if layout.Validate() == nil {
			t.Errorf("accepted %+v", layout)
		}
	}
}

func TestTheClusterfileListsVMsAsNodesAndLeavesOutSpares(t *testing.T) {
	for layout, want := range map[Layout]string{
		{Masters: 1, Spares: 1}:        "id_ed25519\n  masters:\n    - 198.18.0.11\n  network:",
		{Masters: 1, Nodes: 1, VMs: 1}: "  nodes:\n    - 198.18.1.1\n    - 198.18.3.1\n  network:",
		{Masters: 1, Bastion: true}:    "    bastion: 198.18.4.1\n  masters:\n    - 198.18.0.11\n  network:",
	} {
		if got, err := layout.clusterfile(); err != nil || !strings.Contains(got, want) {
			t.Errorf("%+v: %v\n%s", layout, err, got)
		}
	}
}

func TestTheClusterfileEnforcesPoliciesOnlyIfEveryWorkerIsAVM(t *testing.T) {
	for layout, want := range map[Layout]bool{
		{Masters: 1, VMs: 2}: true, {Masters: 1}: false, {Masters: 1, Nodes: 1, VMs: 1}: false, {Masters: 1, Spares: 1, VMs: 1}: false,
	} {
		if got, err := layout.clusterfile(); err != nil || strings.Contains(got, "    policy: none\n") == want {
			t.Errorf("%+v: %v\n%s", layout, err, got)
		}
	}
}

func TestTheOperatorInheritsNoAgentProxyOrFolders(t *testing.T) {
	site := Site{Dir: "/state", Cache: &assets.Cache{Dir: "/cache"}}
	got := site.operatorEnv([]string{"HOME=/root", "XDG_STATE_HOME=/x", "https_proxy=p", "SSH_AUTH_SOCK=/s", "TERM=vt100"}, "/bin")
	home := site.Home()
	want := []string{
		"TERM=vt100", "HOME=" + home, "PWD=" + home, "PATH=/bin", "XDG_CACHE_HOME=/cache/operator",
		"KUBECONFIG=" + home + "/.local/state/installer/lab/kubeconfig",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := site.operatorEnv([]string{"LAB_COLD_CACHE=1"}, ""); !slices.Contains(got, "XDG_CACHE_HOME="+home+"/.cache") {
		t.Errorf("with a cold cache: got %q", got)
	}
}

func TestArgumentsReachAVMsShellAsText(t *testing.T) {
	args := []string{"", "a b", "it's", "$(echo x)", "line\nbreak", `\*`}
	out, err := exec.Command("sh", "-c", `printf '%s|' `+shellQuote(args)).Output()
	if err != nil || string(out) != strings.Join(args, "|")+"|" {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestALabOfAnotherFormatOrBootIsRefused(t *testing.T) {
	for text, want := range map[string]string{`{"Version":2}`: "format 2", `{"Version":1,"Boot":"x"}`: "restarted", `{`: "damaged"} {
		site := Site{Dir: t.TempDir()}
		if err := writeFiles(site.path(), file{"lab.json", text, 0o644}); err != nil {
			t.Fatal(err)
		}
		if _, err := site.Open(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
