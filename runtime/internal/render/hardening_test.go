package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
)

func TestHardeningYieldsToTheUsersOwnSettings(t *testing.T) {
	const kubelet, kubeadm = "---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n", "---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: "
	const oidc = kubeadm + "ClusterConfiguration\napiServer: {extraArgs: [{name: oidc-client-id, value: a}]}\n"
	for text, want := range map[string]string{
		"":                                      "{true false true true true 0s}",
		kubelet + "serverTLSBootstrap: false\n": "{true false true false true 0s}",
		"  hardening: cis\n" + strings.Replace(oidc, "oidc-client-id", "admission-control-config-file", 1): "sets up PodSecurity",
		oidc:                                "{true false true true true 0s}",
		"  hardening: none\n":               "{false false false false false 0s}",
		"  hardening: cis\n":                "{true true true true true 0s}",
		"  hardening: cis\n" + oidc:         "takes no oidc flag",
		"  certificates: {lifetime: 90d}\n": "{true false true true true 90d}",
		kubelet + "tlsCertFile: /a\ntlsPrivateKeyFile: /b\n":                                                         "{true false false false true 0s}",
		kubelet + "systemReserved: {cpu: 1m}\n":                                                                      "{true false true true false 0s}",
		kubeadm + "JoinConfiguration\nnodeRegistration: {kubeletExtraArgs: [{name: kube-reserved, value: cpu=1}]}\n": "{true false true true false 0s}",
	} {
		file, err := clusterfile.Parse(strings.NewReader("apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: a}\nspec:\n  kubernetes: v1.34.3\n  masters: [192.0.2.1]\n"+text), "a", "/")
		if err != nil {
			t.Fatal(err)
		}
		c, err := New(file)
		got := fmt.Sprint(err)
		if err == nil {
			got = strings.Replace(fmt.Sprint(c.Hardening), " 0y}", " 0s}", 1)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestAHostReservesByItsSize(t *testing.T) {
	for size, want := range map[Size]Reserved{
		{}: {}, {1, 1900}: {80, 256}, {2, 3900}: {100, 512}, {4, 7900}: {140, 768}, {8, 15900}: {220, 1024},
		{16, 32000}: {380, 1536}, {32, 64000}: {400, 2048}, {64, 128000}: {400, 3072}, {256, 1 << 20}: {400, 4096},
	} {
		if got := (Hardening{Reserves: true}).Reserve(size); got != want {
			t.Errorf("%v: got %v, want %v", size, got, want)
		}
	}
}
