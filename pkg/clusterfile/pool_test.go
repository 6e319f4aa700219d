package clusterfile

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestAMistakeAboutPoolsIsNamedOnce(t *testing.T) {
	const gpu = "  pools: [{name: gpu}]\n"
	for text, want := range map[string]string{
		"  nodes: [{address: 192.0.2.21-192.0.2.29, pool: gpu}]\n":              `spec.nodes[0].pool: there is no pool "gpu"`,
		gpu + "  nodes: [{address: 192.0.2.21, pool: gpus}]\n":                  `did you mean "gpu"?`,
		gpu + "  hooks: [{name: a, when: after-install, script: a, pool: b}]\n": "spec.hooks[0].pool: there is no such pool",
		"  pools: [{name: gpu}, {name: gpu}]\n":                                 "gpu is also on line",
		"  pools: [{labels: {a: b}}]\n":                                         "lacks name",
		"  pools: {gpu: {labels: {a: b}}}\n":                                    "must be a list",
		"  pools: [{name: a, taints: ['a=1:NoSchedule', 'a=2:NoSchedule']}]\n":  "has two values",
		"  pools: [{name: a, kubelet: {maxPod: 3}}]\n":                          `did you mean "maxPods"?`,
		"  pools: [{name: a, kubelet: {maxPods: many}}]\n":                      "must be a whole number",
		"  pools: [{name: a, kubelet: {maxPods: -1}}]\n":                        "spec.pools[0].kubelet.maxPods",
		"  pools: [{name: a, kubelet: 30}]\n":                                   "must be a map",
		"  pools: [{name: a, kubelet: {kind: KubeletConfiguration}}]\n":         "only the fields",
		"  pools: [{name: a, kubelet: {clusterDomain: a}}]\n":                   "set spec.network.dnsDomain",
		"  pools: [{name: a, kubelet: {cgroupDriver: cgroupfs}}]\n":             "always use systemd",
		"  pools: [{name: a, kubelet: {serverTLSBootstrap: false}}]\n":          "cannot differ by pool",
		"  pools: [{name: a, containerd: {config: '['}}]\n":                     "not valid TOML",

		"  containerd: {existing: true}\n  pools: [{name: a, containerd: {config: a = 1}}]\n": "containerd.existing leaves",
	} {
		if _, err := tryParse(minimal + text); err == nil || !strings.Contains(err.Error(), want) || strings.Count(err.Error(), "f:") != 1 {
			t.Errorf("%sgot %v, want %q", text, err, want)
		}
	}
}

func TestAHostsOwnLabelsAndTaintsWinOverItsPools(t *testing.T) {
	c := mustParse(t, minimal+`  pools: [{name: p, labels: {a: pool, b: pool}, taints: ["a=pool:NoSchedule", "a=pool:NoExecute"]}]
  nodes: [{address: 192.0.2.21, pool: p, labels: {a: own}, taints: ["a=own:NoSchedule"]}]`)
	h := c.Spec.Pools[0].Complete(c.Spec.Nodes[0])
	if got := fmt.Sprint(h.Labels, h.Taints, c.Spec.Pools[0].Labels); got != "map[a:own b:pool] [a=own:NoSchedule a=pool:NoExecute] map[a:pool b:pool]" {
		t.Error(got)
	}
}

func TestPoolsComeBackFromJSON(t *testing.T) {
	pools := mustParse(t, sample(t, "v1/pools")).Spec.Pools
	var read []Pool
	text, err := json.Marshal(pools)
	if err == nil {
		err = json.Unmarshal(text, &read)
	}
	if err != nil || !reflect.DeepEqual(read, pools) {
		t.Errorf("%s gives %+v, %v", text, read, err)
	}
}

func TestAPasswordInAPoolsContainerdIsNeverWrittenOut(t *testing.T) {
	c := mustParse(t, minimal+`  pools: [{name: p, containerd: {config: 'password = "hunter2"'}}]`)
	stored, err := c.Marshal()
	shown, _ := json.Marshal(c)
	if err != nil || strings.Contains(string(stored)+string(shown), "hunter2") || !strings.Contains(c.Spec.Pools[0].Containerd.Config, "hunter2") {
		t.Errorf("%s\n%s\n%v", stored, shown, err)
	}
}
