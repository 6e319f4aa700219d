package adopt

import (
	"encoding/base64"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/internal/printable"
	"github.com/installer/installer/runtime/internal/snapshot"
)

func encoded(text string) string { return "-" + base64.StdEncoding.EncodeToString([]byte(text)) }

var survey = strings.Join([]string{
	"Welcome to the host", "hostname M1", "address 192.0.2.11", "address 2001:db8::11", "file " + encoded("text") + " /etc/a b", "file - /etc/empty",
	"kubelet-args " + encoded("/usr/bin/kubelet\x00--v=2\x00"), "drop-in /etc/d.conf", "containerd-args " + encoded("containerd\x00"),
	"containerd-unit " + encoded("unit"), "containerd-version containerd github.com/containerd/containerd/v2 v2.1.4 75cb2b7",
	"containerd-defaults " + encoded("a"), "containerd-settings " + encoded("b"), "image \x1b[2Japp:1", "tenant Docker", "own-file /etc/h.toml", "kubeconfig /root/k", "end", "",
}, "\n")

func TestASurveyIsRead(t *testing.T) {
	var got Host
	want := Host{
		Hostname: "m1", Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.11"), netip.MustParseAddr("2001:db8::11")},
		Files: map[string][]byte{"/etc/a b": []byte("text"), "/etc/empty": {}}, Kubelet: []string{"/usr/bin/kubelet", "--v=2"},
		Containerd: Containerd{
			Args: []string{"containerd"}, Version: "2.1.4", Unit: []byte("unit"), Defaults: []byte("a"), Settings: []byte("b"),
			Images: []string{"app:1"}, Tenants: []string{"Docker"},
		},
		DropIns: []string{"/etc/d.conf"}, OwnFiles: []string{"/etc/h.toml"}, Kubeconfigs: []string{"/root/k"},
	}
	if err := got.Read([]byte(survey)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
	if node := (snapshot.Node{Name: "m1", IPs: want.Addresses[1:]}); !got.Is(node) || got.Is(snapshot.Node{Name: "m1"}) || got.Is(snapshot.Node{Name: "m2", IPs: node.IPs}) {
		t.Error("a host must be known by both its Node's name and address")
	}
}

func TestContainerdsVersionIsFoundAsEachPackageWritesIt(t *testing.T) {
	for line, want := range map[string]string{
		"containerd github.com/containerd/containerd 1.6.20~ds1 1.6.20~ds1-1+deb12u3": "1.6.20",
		"containerd containerd.io 1.7.28 b98a3aace656320842a23f4a392a33f46af97866":    "1.7.28",
		"containerd containerd.io v2.2.0 1c4457e00facac03ce1d75f7b6777a7a851e5c41":    "2.2.0",
	} {
		var h Host
		if err := h.Read([]byte("containerd-version " + line + "\nend\n")); err != nil || h.Containerd.Version != want {
			t.Errorf("%s: got %q, %v", line, h.Containerd.Version, err)
		}
	}
}

func TestASurveyThatIsCutShortOrDamagedIsAnError(t *testing.T) {
	for length := range len(survey) {
		if new(Host).Read([]byte(survey[:length])) == nil {
			t.Errorf("it was read up to %q", survey[:length])
		}
	}
	if new(Host).Read([]byte("file -!! /etc/a\nend\n")) == nil {
		t.Error("a damaged file was read")
	}
}

func FuzzASurveyGivesOnlyPrintableNames(f *testing.F) {
	f.Add([]byte(survey))
	f.Add([]byte("file " + encoded(string(sample("kubeadm-1.34.3/kube-apiserver.yaml"))) + " " + apiServer + "\nend\n"))
	f.Add([]byte("file " + encoded("spec: {containers: [{}]}") + " " + apiServer + "\nkubelet-args -\nfile\nend\n"))
	f.Fuzz(func(t *testing.T, out []byte) {
		var h Host
		if h.Read(out) != nil {
			return
		}
		for _, name := range slices.Concat([]string{h.Hostname}, h.staticPods(), h.DropIns, h.OwnFiles, h.Kubeconfigs, h.Containerd.Images, h.Containerd.Tenants) {
			if printable.Clean(name) != name || strings.Contains(name, "\n") {
				t.Errorf("got %q", name)
			}
		}
		if h.Admit() == nil && h.Kubelet == nil || slices.Contains(h.MasterFiles(), "") {
			t.Errorf("a host with no kubelet was admitted, or a file has no name: %+v", h)
		}
	})
}

func TestFlagsAreReadAsTheProgramsReadThem(t *testing.T) {
	for line, want := range map[string]string{
		"p --a=1 --b 2 --c --d=": "[{a 1} {b 2} {c true} {d }]",
		"p -v=2 --a_b=x=y":       "[{a-b x=y} {v 2}]",
		"p --a=2 --a=1":          "[{a 2} {a 1}]",
		"p --a -999 --b -":       "[{a -999} {b -}]",
		"--p care -- --=x":       "[]",
	} {
		if got := fmt.Sprint(parseFlags(strings.Fields(line)).arguments()); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func FuzzFlagsThatAreWrittenAgainReadTheSame(f *testing.F) {
	f.Add("p --a=1 --b 2 --c -v=2 --a_b=x=y --n -1 - -- ---x")
	f.Fuzz(func(t *testing.T, line string) {
		first, words := parseFlags(strings.Split(line, " ")), []string{"p"}
		for _, arg := range first.arguments() {
			words = append(words, "--"+arg.Name+"="+arg.Value)
		}
		if differ := parseFlags(words).unlike(first); len(differ) > 0 || first[""] != nil {
			t.Errorf("%q became %q", line, words)
		}
	})
}
