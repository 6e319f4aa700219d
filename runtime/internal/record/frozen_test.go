package record

import (
	_ "embed"
	"encoding/json"
	"errors"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/format"
)

// Clusters hold records like these for as long as they run, so the samples are never edited. Each sets every field.
var (
	//go:embed testdata/host-1.json
	host1 string
	//go:embed testdata/cluster-1.json
	cluster1 string
	//go:embed testdata/addon-1.json
	addon1 string
	//go:embed testdata/owner-1.json
	owner1 string
)

var (
	prod = Identity{ID: "abc", Name: "prod", CA: "sha256:00"}
	m1   = netip.MustParseAddr("192.0.2.11")
)

func open[R stored](t *testing.T, sample string) *R {
	t.Helper()
	r, err := Decode[R]([]byte(sample))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func same[T Host | Cluster | Addon | Identity | string](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestAHostRecordOfFormat1Opens(t *testing.T) {
	const mirror = "/etc/containerd/certs.d/docker.io/hosts.toml"
	h := *open[Host](t, host1)
	same(t, h, Host{
		Format: 1, Cluster: prod, Role: Master, Name: "m1", NodeIP: []netip.Addr{m1, netip.MustParseAddr("2001:db8::11")},
		Files: []string{"/usr/local/bin/kubeadm", mirror}, Contents: []string{"/var/lib/etcd"}, Folders: []string{"/etc/kubernetes"},
		Registries: []string{mirror}, Borrowed: []string{"kubectl"},
		KubeletDir: "/var/lib/kubelet", OwnContainerd: true, Flannel: true, ProxyImage: "registry.k8s.io/kube-proxy:v1.37.2",
	})
	same(t, string(Encode(h)), host1)
}

func TestAClusterRecordOfFormat1Opens(t *testing.T) {
	c := open[Cluster](t, cluster1)
	same(t, *c, Cluster{
		Format: 1, Cluster: prod, Generation: 7, Founders: []Peer{{Name: "m1", IP: m1}},
		Members: []Member{{
			ID: "192.0.2.11", Name: "m1", Role: Master, NodeIP: []netip.Addr{m1}, State: Active,
			Login: Login{Address: "192.0.2.11", PasswordFile: "/keys/password"},
		}, {
			ID: "192.0.2.21:2222", Name: "w1", Role: Worker, NodeIP: []netip.Addr{netip.MustParseAddr("192.0.2.21")}, State: Abandoned,
			Login: Login{Address: "192.0.2.21", Port: 2222, User: "ops", KeyFile: "/keys/id", PasswordEnv: "PASSWORD"},
		}},
		Applied:     map[string]string{"coredns": "5d41"},
		Clusterfile: "apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\nspec: {kubernetes: v1.37.2, masters: [192.0.2.11]}\n",
		Epoch:       1893553445,
		Restoring:   &Restoring{Source: "survivor:m1", Seed: "m1", Upgrading: true, Departed: []string{"m2"}},
	})
	same(t, string(Encode(*c)), cluster1)
	live, err := c.Live()
	if err != nil {
		t.Fatal(err)
	}
	same(t, string(live.Spec.Hardening), "none")
	for _, m := range c.Members {
		if h := m.Host(live); h.ID() != m.ID || LoginOf(live, h) != m.Login {
			t.Errorf("%s became %s with %+v", m.ID, h.ID(), LoginOf(live, h))
		}
	}
}

// It is the planner that refuses a newer one, so that status still works.
func TestAnAddonRecordOfFormat1Opens(t *testing.T) {
	var a Addon
	if err := json.Unmarshal([]byte(addon1), &a); err != nil {
		t.Fatal(err)
	}
	same(t, a, Addon{
		Format: 1, Name: "web", Serial: 3, Chart: true, Namespace: "shop", Digest: "5d41", Changing: true,
		Objects: []Object{{Group: "apps", Kind: "Deployment", Namespace: "front", Name: "nginx"}},
	})
}

func TestAnOwnerOfFormat1Opens(t *testing.T) {
	owner, err := DecodeOwner([]byte(owner1))
	if err != nil {
		t.Fatal(err)
	}
	same(t, owner, prod)
	same(t, string(EncodeOwner(owner))+"\n", owner1)
}

func TestANewerRecordIsRefusedWhateverElseHasChanged(t *testing.T) {
	for _, text := range []string{`{"cluster": 5, "format": 99}`, strings.Replace(owner1, `"format":1`, `"format":99`, 1)} {
		_, host := Decode[Host]([]byte(text))
		_, cluster := Decode[Cluster]([]byte(text))
		_, owner := DecodeOwner([]byte(text))
		for _, err := range []error{host, cluster, owner} {
			if !errors.Is(err, format.ErrNewer) || !strings.HasPrefix(err.Error(), "it has format 99 and this installer reads up to ") {
				t.Errorf("%s: got %v", text, err)
			}
		}
	}
}
