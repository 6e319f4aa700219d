package runtime

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/run"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/step"
)

// RebootOptions are the options of Reboot.
type RebootOptions struct {
	Options
	Removal
	// Command, if set, runs as root between a host's drain and its reboot. Output, if set, is as for Exec.
	Command []string
	Output  func(host string) (stdout, stderr io.Writer)
	// IfNeeded reboots only where the distribution asks for it. StartOver disregards an unfinished run.
	IfNeeded, StartOver bool
	// MaxUnavailable is how many workers take their turn at once. The default is one.
	MaxUnavailable int
	// BootTimeout is how long a host may be away. The default is 15 minutes.
	BootTimeout time.Duration
}

// Reboot drains and reboots the chosen hosts in turn, within quorum. After a failure, the same call goes on with those left.
func Reboot(ctx context.Context, file *clusterfile.Cluster, on Selection, o RebootOptions) (*Result, error) {
	reboot := &op.Reboot{On: cluster.Selection(on), Command: o.Command, IfNeeded: o.IfNeeded, StartOver: o.StartOver, MaxUnavailable: o.MaxUnavailable, BootLimit: o.BootTimeout, Drain: o.allowed()}
	return perform(ctx, file, o.Options, run.Request{Operation: reboot, Drain: o.drain(), Commands: step.Commands{Output: o.Output}})
}

// ExecRolling is Exec on one host at a time, under the lock. It stops at the first failure, or when the cluster turns unhealthy.
func ExecRolling(ctx context.Context, file *clusterfile.Cluster, on Selection, args []string, output func(host string) (stdout, stderr io.Writer), o Options) ([]Outcome, error) {
	if len(args) == 0 {
		return nil, errors.New("the command is empty")
	}
	return within(ctx, file, o, func(ctx context.Context, s *session.Session) ([]Outcome, error) {
		outcomes, err := run.Exec(ctx, s, &op.Exec{On: cluster.Selection(on), Command: args}, output)
		return lists.Map(outcomes, func(o run.Outcome) Outcome { return Outcome(o) }), err
	})
}
