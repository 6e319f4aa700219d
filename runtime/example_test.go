package runtime_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

// Render shows what Apply would write, without connecting to any host.
func ExampleRender() {
	file, err := clusterfile.Parse(strings.NewReader(`
apiVersion: installer/v1
kind: Cluster
metadata: {name: prod}
spec:
  kubernetes: v1.37.2
  masters: [192.0.2.11]
  nodes: [192.0.2.21]
`), "Clusterfile", ".")
	if err != nil {
		log.Fatal(err)
	}
	files, err := runtime.Render(file)
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range files {
		if strings.HasSuffix(f.Path, "/kubeadm.yaml") {
			fmt.Println(f.Path, f.Mode)
		}
	}
	// Output:
	// 192.0.2.11/etc/installer/kubeadm.yaml -rw-------
	// 192.0.2.21/etc/installer/kubeadm.yaml -rw-------
}
