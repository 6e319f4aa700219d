package runtime

import (
	"context"
	"io"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/session"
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
	return within(ctx, file, o, func(ctx context.Context, s *session.Session) ([]Outcome, error) {
		hosts, err := s.Choose(ctx, cluster.Selection(on))
		if err != nil {
			return nil, err
		}
		outcomes, each := make([]Outcome, len(hosts)), make([]*Outcome, len(hosts))
		for i, h := range hosts {
			s.Fleet.Add(h.ID(), h.Spec)
			outcomes[i].Host, each[i] = h.ID(), &outcomes[i]
		}
		if !o.DryRun {
			wait.Each(ctx, s.Concurrency, each, func(ctx context.Context, outcome *Outcome) { outcome.Err = do(ctx, s, outcome.Host) })
		}
		return outcomes, context.Cause(ctx)
	})
}
