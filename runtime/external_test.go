package runtime_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

func TestMastersOfAnExternalEtcdGetItsFilesAndNoEtcd(t *testing.T) {
	file, err := clusterfile.Parse(strings.NewReader(`apiVersion: installer/v1
kind: Cluster
metadata: {name: prod}
spec:
  kubernetes: v1.37.2
  masters: [192.0.2.11]
  nodes: [192.0.2.21]
  etcd: {external: {endpoints: ["https://192.0.2.91"], caFile: ca, certFile: crt, keyFile: key}}
`), "Clusterfile", "/site")
	if err != nil {
		t.Fatal(err)
	}
	files, err := runtime.Render(file)
	if err != nil {
		t.Fatal(err)
	}
	var placed []string
	for _, f := range files {
		text := string(f.Data)
		if strings.Contains(f.Path, "external-etcd") {
			placed = append(placed, f.Path)
		}
		if strings.Contains(text, "/var/lib/etcd") || strings.Contains(text, "initial-cluster") ||
			strings.Contains(text, "kind: ClusterConfiguration") && !strings.Contains(text, "https://192.0.2.91:2379") {
			t.Errorf("%s:\n%s", f.Path, text)
		}
	}
	const folder = "192.0.2.11/etc/kubernetes/pki/external-etcd/"
	if !slices.Equal(placed, []string{folder + "ca.crt", folder + "client.crt", folder + "client.key"}) {
		t.Errorf("got %v", placed)
	}
	images, err := runtime.Images(t.Context(), file, runtime.Options{CacheDir: t.TempDir()})
	if all := strings.Join(images, " "); err != nil || strings.Contains(all, "etcd") || !strings.Contains(all, "kube-apiserver") {
		t.Errorf("got %s, %v", all, err)
	}
}
