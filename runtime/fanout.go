package runtime

import (
	"context"
	"io"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// Selection picks hosts of the file: those of a role, those named by address or node name, and those of some pools.
// The zero value picks all.
type Selection struct {
	Masters, Nodes bool
	Hosts          []clusterfile.Host
	Pools          []string
}

// Outcome is how one host fared. With DryRun, it only names the host.
type Outcome struct {
	Host string
	// Err is a *[remote.ExitError] if the command ran and failed.
	Err error
}

// Exec runs a command as root on the chosen hosts. output gives each host's writers, and may be called concurrently.
func Exec(ctx context.Context, file *clusterfile.Cluster, on Selection, args []string, output func(host string) (stdout, stderr io.Writer), o Options) ([]Outcome, error) {
	return fanOut(ctx, file, on, o, func(ctx context.Context, s *session.Session, id string) error {
		stdout, stderr := output(id)
		return s.Fleet.Host(id).Run(ctx, remote.Command{Args: args, Stdout: stdout, Stderr: stderr})
	})
}

func fanOut(ctx context.Context, file *clusterfile.Cluster, on Selection, o Options, do func(context.Context, *session.Session, string) error) ([]Outcome, error) {
	return withHosts(ctx, file, on, o, func(ctx context.Context, s *session.Session, hosts []*snapshot.Host) ([]Outcome, error) {
		return onEach(ctx, s, hosts, func(ctx context.Context, h *snapshot.Host) error { return do(ctx, s, h.ID()) })
	})
}

func withHosts(ctx context.Context, file *clusterfile.Cluster, on Selection, o Options, do func(context.Context, *session.Session, []*snapshot.Host) ([]Outcome, error)) ([]Outcome, error) {
	return within(ctx, file, o, func(ctx context.Context, s *session.Session) ([]Outcome, error) {
		hosts, err := s.Choose(ctx, cluster.Selection(on))
		if err != nil {
			return nil, err
		}
		return do(ctx, s, hosts)
	})
}

func onEach(ctx context.Context, s *session.Session, hosts []*snapshot.Host, do func(context.Context, *snapshot.Host) error) ([]Outcome, error) {
	outcomes, indexes := make([]Outcome, len(hosts)), make([]int, len(hosts))
	for i, h := range hosts {
		s.Fleet.Add(h.ID(), h.Spec)
		outcomes[i].Host, indexes[i] = h.ID(), i
	}
	if !s.DryRun {
		wait.Each(ctx, s.Concurrency, indexes, func(ctx context.Context, i int) { outcomes[i].Err = do(ctx, hosts[i]) })
	}
	return outcomes, context.Cause(ctx)
}
