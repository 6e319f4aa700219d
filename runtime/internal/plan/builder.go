package plan

import (
	"fmt"
	"slices"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/refusal"
)

// Builder collects a plan, or the reasons why there can be none.
type Builder struct {
	Plan
	Refusal refusal.Reasons
}

// Stage adds a stage made of those lanes that have work.
func (b *Builder) Stage(title string, lanes ...Lane) {
	lanes = lists.Filter(lanes, func(l Lane) bool { return len(l.Steps) > 0 })
	if len(lanes) > 0 {
		b.Stages = append(b.Stages, Stage{title, lanes})
	}
}

// Warn tells the operator of something that does not stop the run.
func (b *Builder) Warn(format string, args ...any) {
	b.Warnings = append(b.Warnings, fmt.Sprintf(format, args...))
}

// Refuse rules the plan out. Planning may go on, to find further reasons.
func (b *Builder) Refuse(reasons ...refusal.Reason) { b.Refusal = append(b.Refusal, reasons...) }

// Refused says whether there is a reason against the plan.
func (b *Builder) Refused() bool { return len(b.Refusal) > 0 }

// Host is what a stage needs of a host.
type Host interface {
	NodeName() string
	Lane(...Step) Lane
}

// Together adds one stage, in which the hosts work side by side.
func Together[H Host](b *Builder, title string, hosts []H, steps func(H) []Step) {
	b.Stage(title, lists.Map(hosts, func(h H) Lane { return h.Lane(steps(h)...) })...)
}

// OneByOne adds a stage for each host, so that a failure leaves the later hosts untouched.
func OneByOne[H Host](b *Builder, title string, hosts []H, steps func(H) []Step) {
	Rolling(b, title, hosts, 1, func(batch []H) []Lane { return []Lane{batch[0].Lane(steps(batch[0])...)} })
}

// Rolling adds a stage for each batch of hosts. The hosts' names end its title.
func Rolling[H Host](b *Builder, title string, hosts []H, size int, lanes func(batch []H) []Lane) {
	for batch := range slices.Chunk(hosts, size) {
		names := lists.Map(batch, H.NodeName)
		if len(names) > 3 {
			names = []string{names[0] + " to " + names[len(names)-1]}
		}
		b.Stage(title+" "+lists.Join(names), lanes(batch)...)
	}
}
