package step

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/installer/installer/runtime/internal/firewall"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// OpenFirewall lets hosts in. It keeps every rule whose end would shut someone out.
type OpenFirewall struct{ render.Firewall }

func (OpenFirewall) Kind() plan.Kind {
	return plan.Kind{Name: "open-firewall", Asked: true, Bounded: true}
}

func (OpenFirewall) Describe(plan.Node) string { return "open the firewall to the cluster's hosts" }

func (a OpenFirewall) Do(ctx context.Context, t *Target) error {
	return t.Host.Send(ctx, "open-firewall", a.Files())
}

// NarrowFirewall drops the installer's rules that are no longer wanted.
type NarrowFirewall struct{ render.Firewall }

func (NarrowFirewall) Kind() plan.Kind {
	return plan.Kind{Name: "narrow-firewall", Asked: true, Bounded: true}
}

func (NarrowFirewall) Describe(plan.Node) string { return "narrow the firewall to the cluster's hosts" }

func (a NarrowFirewall) Do(ctx context.Context, t *Target) error { return OpenFirewall(a).Do(ctx, t) }

// TryEtcdPorts connects from a new master to the others' etcd. The preflight could not, since their firewalls were closed to it.
type TryEtcdPorts struct {
	Masters []plan.Node
	Ports   []firewall.Port
}

func (TryEtcdPorts) Kind() plan.Kind           { return plan.Kind{Name: "try-etcd-ports", ReadOnly: true} }
func (TryEtcdPorts) Describe(plan.Node) string { return "connect to the other masters' etcd" }

func (TryEtcdPorts) Remedy(plan.Node) string {
	return "open TCP 2379-2380 between masters, and see that SSH reaches each, so that its firewall can be opened" + again
}

func (a TryEtcdPorts) Do(ctx context.Context, t *Target) error {
	const limit = 20 * time.Second
	for _, master := range a.Masters {
		for _, port := range a.Ports {
			number, network, _ := strings.Cut(string(port), "/")
			err := wait.For(ctx, limit, func(ctx context.Context) error {
				conn, err := t.Host.DialContext(ctx, network, net.JoinHostPort(master.IP().String(), number))
				if err == nil {
					conn.Close()
				}
				return err
			})
			if err != nil {
				return fmt.Errorf("port %s on %s does not answer from this host: %w", number, master.Label(), err)
			}
		}
	}
	return nil
}
