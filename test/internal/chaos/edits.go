package chaos

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/installer/installer/test/internal/process"
)

// editedWorkloads are those that kubeadm replaces, with the container of each.
func editedWorkloads() map[string]string {
	return map[string]string{"deployments/coredns": "coredns", "daemonsets/kube-proxy": "kube-proxy"}
}

// plantEdits changes them with kubectl, as an operator would.
func (c *cluster) plantEdits(ctx context.Context) (err error) {
	kubectl := func(args ...string) error {
		return process.Run(ctx, c.program, append([]string{"run", "--", "kubectl", "--namespace", "kube-system"}, args...)...)
	}
	for workload, container := range editedWorkloads() {
		patch := fmt.Sprintf(`{"spec": {"template": {"spec": {"containers": [
			{"name": %q, "env": [{"name": "PLANTED", "value": "yes"}], "resources": {"limits": {"memory": "777Mi"}, "requests": {"memory": "70Mi"}}}]}}}}`, container)
		err = errors.Join(err, kubectl("patch", workload, "--patch", patch))
	}
	for workload := range editedWorkloads() {
		err = errors.Join(err, kubectl("rollout", "status", workload, "--timeout", "3m"))
	}
	return err
}

func (i inspector) editsStay(ctx context.Context) error {
	type workload struct {
		Spec struct {
			Template struct {
				Spec struct {
					Containers []struct {
						Env       []struct{ Name string }
						Resources struct{ Limits struct{ Memory string } }
					}
				}
			}
		}
	}
	return settle(ctx, func() error {
		_, api, err := i.nodes(ctx)
		if err != nil {
			return err
		}
		for name := range editedWorkloads() {
			live, err := decoded[workload](api.get(ctx, "/apis/apps/v1/namespaces/kube-system/"+name))
			if err != nil {
				return err
			}
			if has := fmt.Sprintf("%+v", live.Spec.Template.Spec.Containers); !strings.Contains(has, "PLANTED") || !strings.Contains(has, "777Mi") {
				return fmt.Errorf("%s has lost an operator's edit: %s", name, has)
			}
		}
		return nil
	})
}
