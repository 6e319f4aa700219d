package clusterfile

import (
	"fmt"
	"strings"
	"testing"
)

func numbered(n int, format string) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(strings.ReplaceAll(format, "#", fmt.Sprint(i)))
	}
	return b.String()
}

// largeFiles are within every limit, and repeat whatever costs most.
func largeFiles() map[string]string {
	const n = 240_000
	const imported = "apiVersion: apps.sealos.io/v1beta1\nkind: Cluster\nmetadata: {name: a}\nspec:\n  image: [kubernetes:v1.34.3]\n"
	const hosts = "  hosts: [{ips: [192.0.2.1], roles: [master]}]\n"
	const kubelet = "---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	return map[string]string{
		"unknown keys":          minimal + numbered(n, "  key#: 1\n"),
		"unknown kubelet keys":  minimal + kubelet + numbered(n, "cpuMan#: 1\n"),
		"ignored kubelet keys":  imported + hosts + kubelet + numbered(n, "cpuMan#: 1\n"),
		"unknown imported keys": imported + hosts + numbered(n, "  key#: 1\n"),
		"one fault repeated":    minimal + "  nodes: [{" + numbered(35_000, strings.Repeat("k", 101)+"#: 1,") + "}]\n",
		"keys of a range":       minimal + "  nodes:\n  - address: 10.0.0.0/20\n    nodeIP: 10.1.0.1\n" + numbered(n, "    key#: 1\n"),
		"empty keys of groups":  imported + "  hosts:\n  - " + numbered(n, "k#: 0\n    ") + "ips: [10.0.0.0/20]\n    roles: [master]\n  env: [PodCIDR=fd00::/48, SvcCIDR=fd01::/112]\n",
		"documents":             minimal + numbered(n/2, "---\nkind: k#\n"),
		"add-ons":               minimal + "  addons:\n" + numbered(n/3, "  - {k#: 1}\n"),
		"empty hooks":           minimal + "  hooks:\n" + strings.Repeat("  - {name: ''}\n", n/3),
		"VIPs and groups":       imported + "  hosts:\n" + strings.Repeat("  - {}\n", n/4) + "  env:\n" + strings.Repeat("  - IPvsVIPv6=a\n", n/4),
		"aliased lists":         minimal + "  api:\n    extraSANs: [&a '" + strings.Repeat("a,", n/2) + "'" + strings.Repeat(", *a", 30) + "]\n",
		"taints of a group":     imported + "  hosts:\n  - roles: [master]\n    ips: [" + numbered(5000, "h#,") + "]\n    taints: [" + numbered(n/2, "t#:NoSchedule,") + "]\n",
		"bad hosts":             minimal + "  nodes: [" + strings.Repeat("1 ", 2_000_000) + "]\n",
		"labels":                minimal + "  nodes:\n  - address: a\n    labels:\n" + numbered(n, "      k#: v\n"),
		"flags":                 minimal + "---\napiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\napiServer:\n extraArgs:\n" + numbered(n, "  k#: v\n"),
		"TOML keys":             minimal + "  containerd:\n    config: |\n" + numbered(7000, "      k#=1\n"),
		"TOML tables":           minimal + "  containerd:\n    config: a" + strings.Repeat(".a", 30_000) + "=1\n",
		"bad syntax":            minimal + numbered(20_000, "  k#: 1\n") + " ]\n",
	}
}

// Allocations stand for work. Reading the YAML takes about ten for each entry.
func TestUnknownKeysCostLittleMoreThanReadingThem(t *testing.T) {
	const n = 20_000
	text := minimal + numbered(n, "  key#: 1\n")
	var err error
	if got := testing.AllocsPerRun(1, func() { _, err = tryParse(text) }); got > 60*n || err == nil {
		t.Errorf("got %.0f allocations for each key, and the error %.80v", got/n, err)
	}
}

func TestAliasedCommaListsCountTowardsTheLimit(t *testing.T) {
	_, err := tryParse(minimal + "  proxy: {noProxy: [&a '" + strings.Repeat("a,", 1000) + "'" + strings.Repeat(", *a", 250) + "]}\n")
	if err == nil || !strings.Contains(err.Error(), "250,000 entries") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkLargeFiles(b *testing.B) {
	for name, text := range largeFiles() {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _ = tryParse(text) // Most are refused.
			}
		})
	}
}
