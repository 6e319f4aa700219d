package op

import (
	"fmt"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// scheduleSnapshots starts, changes or ends the masters' own snapshots. It comes after their etcd works.
func scheduleSnapshots(c *cluster.View, b *plan.Builder) {
	plan.Together(b, "Scheduled snapshots", c.Masters(), func(h *cluster.Host) []plan.Step {
		group := h.Disk().Files.Schedule(h.Node.Node)
		others := lists.Filter(h.Record.Files, func(path string) bool { return !slices.Contains(render.SchedulePaths(), path) })
		switch {
		case len(group.Files) == 0 && len(others) < len(h.Record.Files):
			h.Record.Files = others
			return []plan.Step{h.Step(step.Unschedule{}).Disrupting("spec.etcd.backup.schedule is never")}
		case len(group.Files) == 0, h.Disk().Has(group) && !h.Facts.Stopped(render.BackupTimer):
			return nil
		}
		b.Refuse(h.Disk().Own(render.SchedulePaths())...)
		return []plan.Step{h.Step(step.Schedule{}).Disrupting(describeFewerSnapshots(c))}
	})
}

// describeFewerSnapshots tells of a schedule that prunes what the present one keeps.
func describeFewerSnapshots(c *cluster.View) string {
	if c.Snap.Live == nil {
		return ""
	}
	was, now := c.Snap.Live.Spec.Etcd.Backup, c.Settings.Spec.Etcd.Backup
	if !was.Enabled() || now.Keep >= was.Keep {
		return ""
	}
	return fmt.Sprintf("keeps %d snapshots in place of %d, and deletes the rest", now.Keep, was.Keep)
}
