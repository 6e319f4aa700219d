package artifacts

import "testing"

func TestVersionsCompareByNumber(t *testing.T) {
	for _, c := range []struct {
		a, b  string
		older bool
	}{
		{"3.5.9-0", "3.5.32", true}, {"3.5.32-0", "3.5.32", false}, {"3.6.4-0", "3.5.32", false},
		{"v1.33.10", "v1.34.0", true}, {"v1.33.10", "v1.33.9", false}, {"", "v1.34.0", false}, {"v1.34.0", "latest", false},
	} {
		if got := Older(c.a, c.b); got != c.older {
			t.Errorf("%q before %q: got %t", c.a, c.b, got)
		}
	}
}

func TestOnlyTheInstallersImagesCountAsSystemImages(t *testing.T) {
	for ref, want := range map[string]bool{
		"registry.k8s.io/etcd:3.5.21-0": true, "registry.k8s.io/kube-proxy:v1.33.4": true, "ghcr.io/flannel-io/flannel:v0.1.0": true,
		"registry.k8s.io/etcd-backup:1": false, "example.com/etcd:3.5.21-0": false, "sha256:abc": false, "": false,
	} {
		if got := System(ref); got != want {
			t.Errorf("%q: got %t", ref, got)
		}
	}
}
