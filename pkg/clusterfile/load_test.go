package clusterfile

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"sigs.k8s.io/yaml"
)

// head takes six lines, so that what follows it starts on line 7.
const (
	head    = "apiVersion: installer/v1\nkind: Cluster\nmetadata:\n  name: site\nspec:\n  kubernetes: v1.35.4\n"
	minimal = head + "  masters: [198.51.100.1]\n"
	clean   = head + "  ssh:\n    user: ops\n    password: \"007700\"\n  masters:\n    - 198.51.100.1-198.51.100.3\n  nodes:\n    - 198.51.100.8\n    - 198.51.100.9:2022\n"
)

func tryParse(text string) (*Cluster, error) { return Parse(strings.NewReader(text), "f", "/site") }

func mustParse(t testing.TB, text string) *Cluster {
	t.Helper()
	c, err := tryParse(text)
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return c
}

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name+".yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func ids(hosts []Host) string {
	var all []string
	for _, h := range hosts {
		all = append(all, h.ID())
	}
	return strings.Join(all, " ")
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestAMinimalFileGetsEveryDefault(t *testing.T) {
	c := mustParse(t, minimal)
	got, err := json.Marshal(c)
	if err != nil {
		t.Fatal(err)
	}
	const ssh = `"ssh":{"user":"root","port":22,"hostKeys":"accept-new"}`
	want := `{"apiVersion":"installer/v1","kind":"Cluster","metadata":{"name":"site"},"spec":{"kubernetes":"v1.35.4",` + ssh +
		`,"masters":[{"address":"198.51.100.1",` + ssh + `}],"nodes":[],` +
		`"api":{"domain":"apiserver.cluster.local","vip":"198.19.255.254","vipMode":"auto","vipMetrics":"127.0.0.1:10261"},` +
		`"network":{"podSubnet":"10.244.0.0/16","serviceSubnet":"10.96.0.0/12","dnsDomain":"cluster.local","cni":"flannel","proxyMode":"iptables"},` +
		`"certificates":{"keyType":"ECDSA-P256","lifetime":"1y","caLifetime":"10y"},"hardening":"standard","etcd":{"backup":{"schedule":"6h","keep":5}},"containerd":{},` +
		`"dataDirs":{"containerd":"/var/lib/containerd","kubelet":"/var/lib/kubelet","etcd":"/var/lib/etcd","installer":"/var/lib/installer"},"artifacts":{}}}`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if s := c.Spec.Masters[0].SSH; !s.DefaultUser || !s.DefaultPort {
		t.Errorf("the user and port should be left open: %+v", s)
	}
}

func TestDefaultSubnetsFollowTheFamilies(t *testing.T) {
	for body, want := range map[string]string{
		"  masters: ['2001:db8::1', m2, m3]\n":                                "fd00:10:244::/56 fd00:10:96::/112 fd19:ffff::fffe",
		"  masters: [{address: 192.0.2.1, nodeIP: '2001:db8::1'}]\n":          "fd00:10:244::/56 fd00:10:96::/112 fd19:ffff::fffe",
		"  masters: ['[::1]:2201']\n":                                         "10.244.0.0/16 10.96.0.0/12 198.19.255.254",
		"  masters: [m1]\n  network: {podSubnet: 'fd01::/56, 10.1.0.0/16'}\n": "fd01::/56,10.1.0.0/16 fd00:10:96::/112,10.96.0.0/12 fd19:ffff::fffe",
	} {
		s := mustParse(t, head+body).Spec
		if got := fmt.Sprint(s.Network.PodSubnet, s.Network.ServiceSubnet, s.API.VIP); got != want {
			t.Errorf("%sgot %s, want %s", body, got, want)
		}
	}
}

func TestFilesAsPeopleTypeThemReadAsTheCleanOne(t *testing.T) {
	asJSON, err := yaml.YAMLToJSON([]byte(clean))
	if err != nil {
		t.Fatal(err)
	}
	swap := func(old, with string) string { return strings.Replace(clean, old, with, 1) }
	want := mustParse(t, clean)
	for name, text := range map[string]string{
		"BOM and CRLF":       "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                 strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16 LE":          inUTF16("\ufeff"+clean, binary.LittleEndian),
		"UTF-16 BE, no BOM":  inUTF16(clean, binary.BigEndian),
		"a Latin-1 comment":  "# caf\xe9\n" + clean,
		"empty documents":    "# ours\n---\n---\n" + clean + "---\n# nothing\n---\n{}\n",
		"empty entries":      clean + "    -\n    - ''\n    - {}\n  api:\n  network: {cni: }\n",
		"tabs on idle lines": swap("  masters:", "\t\n\t# ours\n  masters:"),
		"no v":               swap("v1.35.4", "1.35.4   "),
		"a bare password":    swap(`"007700"`, "007700"),
		"a comma list":       swap("\n    - 198.51.100.1-198.51.100.3", " 198.51.100.1, 198.51.100.2 ,198.51.100.3,"),
		"a quoted port":      swap("198.51.100.9:2022", `{address: 198.51.100.9, ssh: {port: "2022"}}`),
		"a glued comment":    swap(`"007700"`, `"007700"# ours`),
		"a merge key":        swap("user: ops", "<<: {user: ops, password: other}"),
		"JSON":               string(asJSON),
	} {
		if got, err := tryParse(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestEachFaultNamesItsLineAndWhatToDo(t *testing.T) {
	node := func(fields string) string { return minimal + "  nodes: [{address: n1, " + fields + "}]\n" }
	for _, c := range []struct{ text, want string }{
		{"", "f: the file has no document with kind: Cluster"},
		{head + "  mastres: [m1]\n", `f:7: spec.mastres: unknown field; did you mean "masters"?`},
		{head, "f:5: spec.masters: a cluster needs at least one master"},
		{strings.Replace(minimal, "v1\n", "v2\n", 1), "f:1: apiVersion: this installer reads only installer/v1"},
		{strings.Replace(minimal, "Cluster", "Clutser", 1), `did you mean "Cluster"?`},
		{strings.Replace(minimal, "site", "My_Site", 1), "f:4: metadata.name:"},
		{strings.Replace(minimal, "v1.35.4", "v1.32.9", 1), "from v1.33 to v1.38"},
		{strings.Replace(minimal, "v1.35.4", "1.35", 1), "such as v1.35.12"},
		{minimal + "nodes: [n1]\n", "f:8: nodes: unknown field here; it belongs under spec,"},
		{minimal + "  podSubnet: 10.1.0.0/16\n", "it belongs under spec.network,"},
		{minimal + "  user: ops\n", "it belongs under spec.ssh,"},
		{node("user: ops"), "it belongs under spec.nodes[0].ssh,"},
		{minimal + "  ssh: {nodes: [n1]}\n", "it belongs under spec,"},
		{minimal + "  ssh:\n    user:ops\n    port: 22\n", "f:9: not valid YAML: a space must follow the colon"},
		{minimal + "  nodes:\n    - n1\n      name: a\n", `"- address: HOST"`},
		{minimal + "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n", "f:8: a second document seems to start here"},
		{minimal + "  network: {cni: calico}\n", "podNetwork: true"},
		{minimal + "  preflight: {ignore: [access]}\n", "access cannot be skipped"},
		{minimal + "  workers: [n1]\n", `did you mean "nodes"?`},
		{minimal + "  plugins: {}\n", "f:8: spec.plugins: unknown field"},
		{minimal + "  masters: [m2]\n", "f:8: spec.masters: this key is also on line 7"},
		{minimal + "  ssh:\n\tuser: ops\n", "f:9: this line is indented with a tab"},
		{minimal + "  ssh:\n    user: a\n    port: 22\n   keyFile: k\n", "f:11: not valid YAML"},
		{"```yaml\n" + minimal + "```\n", "remove the ``` lines"},
		{strings.Replace(minimal, ": ", ":\u00a0", 1), "line 1 has a no-break"},
		{minimal + "  nodes: [{{ .Values.ip }}]\n", "Go templates"},
		{minimal + "  nodes: [198.51.100.1]\n", "198.51.100.1 is listed twice, on line 7 and on line 8"},
		{minimal + "  nodes: ['2001:db8::1-2001:db8::ffff:ffff']\n", "limit of 5,000 hosts"},
		{minimal + "  nodes: [{name: a}]\n", "a host needs an address"},
		{minimal + "  nodes: [{address: 'a,b', name: a}]\n", "cannot share a name"},
		{minimal + "  nodes: [{address: a, name: x}, {address: b, name: x}]\n", "also the name of a"},
		{minimal + "  nodes: [{address: 'a:23', ssh: {port: 24}}]\n", "both 23 and 24"},
		{minimal + "  nodes: [10.0.0.1-10.0.1.255]\n", "too small to give 512 hosts a /24 each; use a /15"},
		{node("nodeIP: 198.51.100.1"), "also the address of 198.51.100.1"},
		{node("nodeIP: '2001:db8::1'"), "needs an IPv4 address"},
		{node("labels: {a: '$(id)'}"), "spec.nodes[0].labels.a:"},
		{node(`labels: {"a\e[31m": b}`), `a\x1b[31m`},
		{node("taints: ['a:NoSchedul']"), `did you mean "NoSchedule"?`},
		{node("taints: ['a=1:NoSchedule', 'a=2:NoSchedule']"), "has two values"},
		{node("ssh: {user: -oProxyCommand}"), "not a user name"},
		{node("ssh: {port: 65536}"), "not a port"},
		{node("ssh: {bastion: 'a,b'}"), "must be one host"},
		{minimal + "  api: {vip: 10.103.97.2}\n", "lies in the service subnet"},
		{minimal + "  api: {vip: 198.51.100.1}\n", "the VIP is the address of the host"},
		{minimal + "  api: {vip: 'fd00::1'}\n", "must be an IPv4 address"},
		{minimal + "  api: {floatingAddress: 192.0.2.10/24}\n", "not an IP address"},
		{minimal + "  api: {floatingAddress: 10.96.0.9}\n", "lies in the service subnet"},
		{minimal + "  api: {floatingAddress: 192.0.2.7, vip: 192.0.2.7}\n", "is the VIP"},
		{minimal + "  api: {floatingAddress: 192.0.2.21}\n  nodes: [192.0.2.21]\n", "is the address of the host 192.0.2.21"},
		{minimal + "  api: {publicAddress: 'https://a'}\n", "host or host:port"},
		{minimal + "  network: {podSubnet: 198.51.0.0/16}\n", "holds the host 198.51.100.1 (line 7)"},
		{minimal + "  network: {podSubnet: 10.100.0.0/16}\n", "overlaps the service subnet"},
		{minimal + "  network: {podSubnet: 10.1.2.0/16}\n", "did you mean 10.1.0.0/16?"},
		{minimal + "  network: {podSubnet: 'fd01::/56', serviceSubnet: 10.1.0.0/16}\n", "same families"},
		{minimal + "  network: {serviceSubnet: 10.0.0.0/11}\n", "from /12 to /28"},
		{minimal + "  network: {cni: flanel}\n", `did you mean "flannel"?`},
		{minimal + "  certificates: {lifetime: 0s}\n", "at least 1m"},
		{minimal + "  certificates: {lifetime: 365}\n", "not a duration"},
		{minimal + "  certificates: {caLifetime: 999y}\n", "not a duration"},
		{minimal + "  certificates: {lifetime: 11y}\n", "cannot outlive their CA"},
		{minimal + "  containerd: {config: '[a'}\n", "not valid TOML"},
		{minimal + "  containerd: {existing: true, config: 'a = 1'}\n", "spec.containerd.config: cannot be applied"},
		{minimal + "  containerd: {existing: true}\n  proxy: {http: 'http://p'}\n", "f:9: spec.proxy: cannot be applied"},
		{minimal + "  dataDirs: {etcd: /var//lib/}\n", "/var/lib belongs to the system"},
		{minimal + "  dataDirs: {etcd: /etc/etcd}\n", "belongs to the system"},
		{minimal + "  dataDirs: {etcd: /data/../etc}\n", "not an absolute path"},
		{minimal + "  dataDirs: {etcd: /var/lib/kubelet/etcd}\n", "overlap"},
		{minimal + "  artifacts: {images: [A/B]}\n", "not an image reference"},
		{minimal + "  artifacts: {mirrors: {a.example.com: b.example.com}}\n", "must be a URL"},
		{minimal + "  preflight: {ignore: [swapp]}\n", `did you mean "swap"?`},
		{minimal + "---\nkind: KubeletConfig\n", "f:9: kind:"},
		{minimal + "---\n" + minimal, "already a Cluster on line 1"},
	} {
		_, err := tryParse(c.text)
		if faults, _ := errors.AsType[Faults](err); len(faults) != 1 || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want one fault with %q, got %v\nin:\n%s", c.want, err, c.text)
		}
	}
}

func TestEveryFaultIsReportedAtOnceInTheOrderOfLines(t *testing.T) {
	_, err := tryParse(minimal + "  api: {vip: 10.103.97.2}\n  network: {podSubnet: 198.51.0.0/16}\n  ssh: {prot: 22}\n")
	faults, _ := errors.AsType[Faults](err)
	if len(faults) != 3 || faults[0].Line != 8 || faults[1].Line != 9 || faults[2].Line != 10 {
		t.Errorf("got %v", err)
	}
}

func TestFilesBeyondTheLimitsAreRefused(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 8))
	}
	for _, c := range []struct{ text, want string }{
		{minimal + strings.Repeat("#", 4<<20), "4 MiB"},
		{"[" + strings.Repeat("a,", 1<<20) + "]", "250,000 entries"},
		{strings.Repeat("[", 40) + strings.Repeat("]", 40), "32 levels"},
		{strings.Repeat("[", 20000), "32 levels"},
		{"&a [*a]", "32 levels"},
		{bomb, "aliases"},
		{minimal + "  nodes: [10.0.0.0/20, 10.1.0.0/22]\n", "5,000 hosts"},
	} {
		if _, err := tryParse(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %q, got %v", c.want, err)
		}
	}
}

func TestLegalButUnwiseFilesGetWarnings(t *testing.T) {
	c := mustParse(t, head+"  masters: ['127.0.0.1:2201', '127.0.0.1:2202']\n  nodes: ['2001:db8::1']\n")
	wantAll(t, strings.Join(c.Warnings, "\n"), "f:7: spec.masters: 2 masters", "f:8: spec.nodes[0]: the address is IPv6")
}

func TestRelativePathsStartAtTheFilesFolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "Clusterfile")
	if err := WriteFile(path, []byte(minimal+"  ssh: {keyFile: keys/a, password: {file: ~/pw}}\n")); err != nil {
		t.Fatal(err)
	}
	c, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	if s := c.Spec.Masters[0].SSH; s.KeyFile != filepath.Join(filepath.Dir(path), "keys/a") || s.Password.File != "~/pw" {
		t.Errorf("got %+v", s)
	}
}

func TestTheExampleIsValidAlsoWithItsCommentedSettings(t *testing.T) {
	data, err := os.ReadFile("../../Clusterfile.example")
	if err != nil {
		t.Fatal(err)
	}
	if c := mustParse(t, string(data)); c.Warnings != nil {
		t.Error(c.Warnings)
	}
	if c := mustParse(t, uncomment(string(data))); !c.Spec.Preflight.OpenFirewall {
		t.Error("the commented settings were not read")
	}
}

func manyHosts(n int) string {
	var b strings.Builder
	b.WriteString(minimal + "  network: {podSubnet: 100.64.0.0/10}\n  nodes:\n")
	for i := range n - 1 {
		fmt.Fprintf(&b, "    - {address: 10.1.%d.%d, name: n%d, labels: {rack: r%d}}\n", i/250, i%250+1, i, i/40)
	}
	return b.String()
}

func BenchmarkParse(b *testing.B) {
	for _, n := range []int{500, 5000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for text := manyHosts(n); b.Loop(); {
				mustParse(b, text)
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{minimal, clean, sample(f, "full"), sample(f, "sealer"), sample(f, "sealos")} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := tryParse(text)
		if err != nil {
			if _, ok := errors.AsType[Faults](err); !ok || strings.ContainsAny(err.Error(), "\x1b\r\x00\u009b") {
				t.Fatalf("got %q", err)
			}
			return
		}
		first, err := c.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		if second, err := mustParse(t, string(first)).Marshal(); err != nil || string(first) != string(second) {
			t.Fatalf("%v\nfirst:\n%s\nsecond:\n%s", err, first, second)
		}
		// An edit may be refused, but not be wrong.
		if added, err := AddHosts([]byte(text), nil, []Host{{Address: "added"}}); err == nil {
			wantAll(t, ids(mustParse(t, string(added)).Spec.Nodes), "added")
		}
		if fewer, err := RemoveHosts([]byte(text), []string{c.Spec.Masters[0].ID()}); err == nil {
			if got := ids(mustParse(t, string(fewer)).Spec.Masters); got != ids(c.Spec.Masters[1:]) {
				t.Fatalf("got %s", got)
			}
		}
	})
}
