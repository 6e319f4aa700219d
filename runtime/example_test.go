package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime"
)

// Apply creates the cluster, or makes it match the file. It connects to the file's hosts, so tests do not run this example.
func ExampleApply() {
	file, err := clusterfile.Load("Clusterfile")
	if err != nil {
		log.Fatal(err)
	}
	view := progress.New(os.Stderr, progress.Options{})
	result, err := runtime.Apply(context.Background(), file, runtime.ApplyOptions{Options: runtime.Options{
		Progress: view,
		// With no Approve, a plan that removes or restarts something is refused.
		Approve: func(plan *runtime.Plan) error {
			if len(plan.Removes) > 0 {
				return fmt.Errorf("this program removes no host:\n%s", plan)
			}
			return nil
		},
	}})
	view.Close()
	switch {
	case errors.Is(err, runtime.ErrRefused):
		log.Fatal("nothing has changed: ", err)
	case err != nil:
		log.Fatal("fix the cause and run it again: ", err)
	}
	fmt.Println("export KUBECONFIG=" + result.Kubeconfig)
}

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
