package op

import (
	"fmt"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// namedFilesCheck is what spec.preflight.ignore names for a file that comes in a way which planning cannot see, or is never read.
const namedFilesCheck refusal.Check = "named-files"

// admitNamedFiles refuses to start a control plane with a flag or a document that names a file which it will not find.
// Of one that keeps its settings it only warns, so that no repair waits for the file.
func admitNamedFiles(c *cluster.View, b *plan.Builder) {
	named := c.Files.Programs().NamedFiles()
	if len(named) == 0 || c.Ignores(string(namedFilesCheck)) || len(interrupted(c)) > 0 {
		return
	}
	// A restore's settings come with its data, after the probe.
	probed := render.ControlPlaneInputs(c.Settings)
	if c.Rebuilds {
		probed = render.ControlPlaneInputs(c.File)
	}
	masters := lists.Filter(c.Masters(), func(h *cluster.Host) bool { return h.Facts != nil })
	starts := func(h *cluster.Host) bool {
		return c.Rebuilds || !h.Started() || c.Converges && (h.Disk().Outdated(render.ControlPlaneComponent) || h.Disk().Outdated(render.EtcdComponent))
	}
	for _, f := range named {
		says := fmt.Sprintf("%s of %s names %s", f.By, f.Program, f.Path)
		if f.OnHost != f.Path && f.OnHost != "" {
			says += ", which is " + f.OnHost + " on the host"
		}
		if f.OnHost == "" {
			if slices.ContainsFunc(masters, starts) {
				b.Refuse(namedFilesCheck.Because("%s, and no volume brings that into its pod [%s]", says, namedFilesCheck).
					Fix("mount it with extraVolumes in the ClusterConfiguration; for an audit policy and the like, see docs/api-server.md"))
			}
			continue
		}
		if c.Files.Paths().Writes(f.OnHost) {
			continue
		}
		for _, h := range lists.Filter(masters, func(h *cluster.Host) bool { return !h.Facts.Has(f.OnHost) && !hookSupplies(c, b, h, f.OnHost) }) {
			switch {
			case !slices.Contains(probed, f.OnHost):
				if c.Rebuilds {
					b.Warn("%s: %s; make sure that it is there", h.Label(), says)
				}
			case starts(h):
				b.Refuse(namedFilesCheck.On(h.Label(), "%s, and nothing supplies that file [%s]", says, namedFilesCheck).
					Fix("place it with the files of a before-install hook, or copy it to every master"))
			default:
				b.Warn("%s: %s, and that file is missing; put it back before %s restarts", h.Label(), says, f.Program)
			}
		}
	}
}

// hookSupplies says whether a hook that is yet to run, and runs before the control plane starts, places the file or has a script that may.
func hookSupplies(c *cluster.View, b *plan.Builder, h *cluster.Host, file string) bool {
	if c.Inputs == nil {
		return len(c.File.Spec.Hooks) > 0 // They could not be read, so what they do is unknown.
	}
	return slices.ContainsFunc(hooks{planning: planning{c, b}}.due(h, clusterfile.BeforeInstall), func(hook step.Hook) bool {
		return hook.Script != "" || slices.Contains(hook.Targets(), file)
	})
}
