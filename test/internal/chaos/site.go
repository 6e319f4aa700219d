package chaos

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/installer/installer/test/internal/lab"
	"github.com/installer/installer/test/internal/process"
)

// site is the lab. Whatever changes it goes through the program, which starts the processes that outlive a command.
type site struct {
	lab.Site
	program string
	// template is the Clusterfile that the lab wrote.
	template string
}

func layout() lab.Layout { return lab.Layout{Masters: 3, Nodes: 1, Spares: 1} }

func (h Host) inLab() lab.Host {
	known, err := layout().Host(string(h))
	if err != nil {
		panic(err) // Schedules are checked as they are read.
	}
	return known
}

func (h Host) port(port uint16) netip.AddrPort { return netip.AddrPortFrom(h.inLab().IP(), port) }

func (s *site) up(ctx context.Context, version string) error {
	err := process.Run(ctx, s.program, "up", "--masters=3", "--nodes=1", "--spares=1", "--memory-disks", "--minimal",
		"--kubernetes", version, "--also-kubernetes", strings.Join(releases(), ","))
	if err != nil {
		return err
	}
	text, err := os.ReadFile(s.home("Clusterfile"))
	s.template = string(text)
	return err
}

func (s *site) do(ctx context.Context, verb string, hosts ...Host) error {
	args := []string{verb}
	for _, h := range hosts {
		args = append(args, string(h))
	}
	return process.Run(ctx, s.program, args...)
}

// sh runs a script as root on a host, or in the operator's folder.
func (s *site) sh(ctx context.Context, h Host, script string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	where := []string{"exec", string(h)}
	if h == operatorSide {
		where = []string{"run"}
	}
	return process.Output(process.Command(ctx, s.program, append(append(where, "--", "sh", "-euc", script, "sh"), args...)...))
}

func (s *site) home(name string) string { return filepath.Join(s.Home(), name) }

// file gives the place on this machine of a host's file. The operator's paths are this machine's already.
func (s *site) file(h Host, path string) string {
	if h == operatorSide {
		return path
	}
	return s.DiskPath(h.inLab(), path)
}

// write puts a Clusterfile of this shape in the operator's folder.
func (s *site) write(name string, shape Shape) error {
	head, rest, _ := strings.Cut(s.template, "  kubernetes:")
	_, tail, found := strings.Cut(rest, "  network:\n")
	if !found || !strings.Contains(tail, "kind: KubeletConfiguration\n") {
		return fmt.Errorf("the lab's Clusterfile has an unknown layout:\n%s", s.template)
	}
	list := func(hosts []Host) string {
		var text strings.Builder
		for _, h := range hosts {
			fmt.Fprintf(&text, "    - %s\n", h.inLab().IP())
		}
		return text.String()
	}
	hosts := fmt.Sprintf(hostsSection, shape.Version, list(shape.Masters), list(shape.Workers))
	tail = strings.Replace(tail, "kind: KubeletConfiguration\n", fmt.Sprintf("kind: KubeletConfiguration\nmaxPods: %d\n", shape.MaxPods), 1)
	return os.WriteFile(s.home(name), []byte(head+hosts+tail+fmt.Sprintf(kubeadmDocument, shape.AuditDays, shape.SnapshotCount)), 0o600)
}

// The registry is there for its password, which no log may show.
const hostsSection = `  kubernetes: %s
  ssh: {user: root, keyFile: ~/.ssh/id_ed25519}
  masters:
%s  nodes:
%s  registry:
    external:
      - {address: registry.lab.test, username: robot, password: {file: registry-password}}
  network:
`

const kubeadmDocument = `---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
apiServer:
  extraArgs: [{name: audit-log-maxage, value: "%d"}]
etcd:
  local:
    extraArgs: [{name: snapshot-count, value: "%d"}]
`
