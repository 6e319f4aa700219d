package live

import (
	"context"

	"github.com/installer/installer/runtime/internal/content"
	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/spread"
	"github.com/installer/installer/runtime/internal/step"
)

// askedMasters is how many are asked for what they keep. One may lack it, or fail.
const askedMasters = 2

// Audience counts the hosts to which a plan sends content, and gives the masters that may have it already.
func Audience(f *fleet.Fleet, p *plan.Plan) (receivers int, members []spread.Host) {
	ids := map[string]bool{}
	for s := range p.All() {
		if _, downloads := s.Action.(step.Downloader); downloads || plan.Is[step.CopyImages](s) {
			ids[s.Node.ID] = true
		}
	}
	// Masters that are still founding their cluster keep nothing yet, and one that is the only receiver gains nothing.
	others := lists.Filter(p.Via, func(n plan.Node) bool { return len(p.Record.Founders) == 0 && (len(ids) > 1 || !ids[n.ID]) })
	return len(ids), lists.Map(others[:min(len(others), askedMasters)], site{fleet: f}.host)
}

type site struct {
	*spread.Site
	fleet *fleet.Fleet
}

func (s site) host(n plan.Node) spread.Host {
	return spread.Host{ID: n.ID, Label: n.Label(), IP: n.IP(), Shell: s.fleet.Host(n.ID)}
}

func (s site) Upload(ctx context.Context, n plan.Node, progress step.Progress, files ...content.File) error {
	return s.Site.Upload(ctx, s.host(n), progress, files...)
}

func (s site) Feed(ctx context.Context, n plan.Node, progress step.Progress, in content.Input, script string, args ...string) error {
	return s.Site.Feed(ctx, s.host(n), progress, in, script, args...)
}

func (s site) Prefetch(n plan.Node, in content.Input) { s.Site.Prefetch(s.host(n), in) }
