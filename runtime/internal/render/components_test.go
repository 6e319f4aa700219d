package render

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
)

func withRest(t *testing.T, rest string) *Cluster {
	t.Helper()
	const head = "apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\nspec:\n  kubernetes: v1.37.2\n  masters: [192.0.2.11]\n"
	file, err := clusterfile.Parse(strings.NewReader(head+rest), "Clusterfile", "/")
	if err != nil {
		t.Fatal(err)
	}
	c, err := New(file)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func kubeadm(kind, body string) string {
	return "---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: " + kind + "\n" + body + "\n"
}

func TestASettingOutdatesOnlyThePartsThatAreMadeFromIt(t *testing.T) {
	all := func(c *Cluster) map[string]string {
		sums := map[string]string{}
		for where, of := range map[string]Sums{"master/": c.HostSums(true), "worker/": c.HostSums(false), "": c.SharedSums()} {
			for part, sum := range of {
				sums[where+string(part)] = sum
			}
		}
		return sums
	}
	before := all(withRest(t, ""))
	for rest, want := range map[string]string{
		"  preflight: {ignore: [Swap]}\n":                                                                        "",
		"  nodes: [192.0.2.21]\n":                                                                                "",
		"  api: {extraSANs: [api.example.com]}\n":                                                                "kubeadm-config master/certificates",
		"  certificates: {lifetime: 90d}\n":                                                                      "kubeadm-config master/certificates master/control-plane worker/certificates",
		"  network: {proxyMode: nftables}\n":                                                                     "kube-proxy",
		kubeadm("ClusterConfiguration", `scheduler: {extraArgs: [{name: v, value: "2"}]}`):                       "kubeadm-config master/control-plane",
		kubeadm("ClusterConfiguration", `etcd: {local: {extraArgs: [{name: log-level, value: warn}]}}`):          "kubeadm-config master/etcd",
		kubeadm("JoinConfiguration", `nodeRegistration: {kubeletExtraArgs: [{name: v, value: "2"}]}`):            "worker/kubelet-config",
		"---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nserializeImagePulls: false": "kubeadm-config master/kubelet-config worker/kubelet-config",
	} {
		after := all(withRest(t, rest))
		maps.DeleteFunc(after, func(part, sum string) bool { return before[part] == sum })
		if got := strings.Join(slices.Sorted(maps.Keys(after)), " "); got != want {
			t.Errorf("%s\noutdates %q, want %q", rest, got, want)
		}
	}
}

func TestADiffShowsNoSecret(t *testing.T) {
	changed := withRest(t, "  containerd:\n    config: |\n      [plugins.x.auth]\n      password = 'hunter2'\n      auth = 'hunter2'\n      url = 'https://me:hunter2@example.com'\n"+
		kubeadm("ClusterConfiguration", `apiServer: {extraEnvs: [{name: AWS_SECRET_ACCESS_KEY, value: hunter2}], extraArgs: [{name: token-auth-file, value: /shown}]}`))
	diff := changed.Diff(withRest(t, ""))
	if text := strings.Join(diff, "\n"); len(diff) != 5 || strings.Contains(text, "hunter2") || !strings.Contains(text, "/shown") {
		t.Errorf("got:\n%s", text)
	}
}
