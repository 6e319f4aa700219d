package render_test

import (
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/render"
)

func TestAPoolsSettingsReachEveryFileThatFollowsFromThem(t *testing.T) {
	settings, err := clusterfile.Parse(strings.NewReader(`apiVersion: installer/v1
kind: Cluster
metadata: {name: prod}
spec:
  kubernetes: v1.37.2
  masters: [192.0.2.11]
  containerd: {config: "imports = ['/site.toml']\ndebug = {level = 'info', format = 'json'}"}
  pools:
    - name: p
      containerd: {config: "debug = {level = 'warn'}"}
      kubelet: {failSwapOn: false, resolvConf: /own, systemReserved: {cpu: 1}, maxParallelImagePulls: 3, evictionHard: {imagefs.available: 40%}}
`), "f", "/")
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := render.New(settings)
	if err != nil {
		t.Fatal(err)
	}
	all := func(pool string) (text string) {
		files, err := cluster.Preview(render.Node{
			Name: "m", Master: true, Pool: pool, IPs: clusterfile.Addresses{settings.Spec.API.VIP}, Resolver: "/resolved", Size: render.Size{CPUs: 4, MemoryMiB: 8000},
		}, nil)
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range files {
			text += string(f.Data)
		}
		return text
	}
	inPool, inNone := all("p"), all("")
	for part, want := range map[string][2]bool{
		"imports = ['/site.toml', '/etc/containerd/conf.d/*.toml']": {true, true},

		"format = 'json'": {true, true}, "level = 'warn'": {true, false}, "SWAP_OFF=no": {true, false}, "resolvConf: /own": {true, false},
		"/resolved": {false, true}, "kubeReserved": {false, true}, "serializeImagePulls: false": {true, false}, "/var/lib/etcd 40 0": {true, false},
	} {
		if got := [2]bool{strings.Contains(inPool, part), strings.Contains(inNone, part)}; got != want {
			t.Errorf("in the pool and outside it, %q is there: %v, want %v", part, got, want)
		}
	}
}
