package observe

import (
	"context"
	"fmt"
	"time"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// bootLimit leaves a package manager time to say whether a reboot is needed.
const bootLimit = 3 * time.Minute

// Boots adds the boot of each host that answers, with the distribution's verdict where ask says so.
func (o *Observer) Boots(ctx context.Context, ask func(*snapshot.Host) bool) error {
	answering := lists.Filter(o.Snapshot.Hosts, func(h *snapshot.Host) bool { return h.Facts != nil })
	wait.Each(ctx, o.Concurrency, answering, func(ctx context.Context, h *snapshot.Host) {
		ctx, cancel := context.WithTimeout(ctx, bootLimit)
		defer cancel()
		args := []string{"look"}
		if ask(h) {
			args = append(args, "ask")
		}
		out, err := o.World.Shell(h.ID(), h.Spec).Read(ctx, "reboot", args...)
		if err == nil {
			h.Boot, err = snapshot.ParseBoot(out)
		}
		fail(h, err)
	})
	return context.Cause(ctx)
}

// Reboots adds the rolling reboots that have not ended, if the API answers.
func (o *Observer) Reboots(ctx context.Context) (err error) {
	if o.Snapshot.API == nil {
		return nil
	}
	if o.Snapshot.API.Reboots, err = wait.Value(ctx, 30*time.Second, o.cluster.Reboots); err != nil {
		return fmt.Errorf("reading how far an earlier reboot has got: %w", err)
	}
	return nil
}
