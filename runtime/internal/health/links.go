package health

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/wait"
)

// linksTried is how many other nodes each one calls. That is every pair of up to nine, and grows only with the nodes.
const linksTried = 4

// link is a call from one node to another, by their names.
type link struct{ from, to string }

// podLinks finds two nodes whose pods cannot reach each other, although each reaches CoreDNS. A node calls kubelet's port at
// the other's end of flannel's tunnel, and even a refusal shows that packets pass both ways.
func (r *round) podLinks(ctx context.Context) []Problem {
	if !r.Files.ChecksPods() || !r.Files.PodNetwork().Managed() || r.Files.Spec.Network.Flannel.Backend == clusterfile.HostGW {
		return nil
	}
	nodes := r.where(func(n plan.Node) bool { return r.registered[n.Name].Ready && len(r.registered[n.Name].PodSubnets) > 0 })
	var mu sync.Mutex
	answered := map[link]bool{}
	places := map[string]int{}
	for i, n := range nodes {
		places[n.Name] = i
	}
	wait.Each(ctx, r.Concurrency, nodes, func(ctx context.Context, from plan.Node) {
		wait.Each(ctx, linksTried, following(nodes, places[from.Name]), func(ctx context.Context, to plan.Node) {
			err := r.once("link to "+to.ID, func(ctx context.Context, from plan.Node) error {
				return r.callTunnel(ctx, from, r.registered[to.Name].PodSubnets[0].Addr())
			})(ctx, from)
			mu.Lock()
			defer mu.Unlock()
			// Any other failure is the caller's own, and says nothing of the link.
			if err == nil || errors.Is(err, errSilent) {
				answered[link{from.Name, to.Name}] = err == nil
			}
		})
	})
	cuts := cutLinks(answered)
	return lists.Map(lists.Filter(nodes, func(n plan.Node) bool { return cuts[n.Name] != nil }), func(n plan.Node) Problem {
		return Problem{n, "its pods get no answer from those on " + strings.Join(cuts[n.Name], ", ") + "\n  open the pod network's port between these hosts", ""}
	})
}

// following gives the next few of a ring.
func following(ring []plan.Node, i int) (next []plan.Node) {
	for step := range min(linksTried, len(ring)-1) {
		next = append(next, ring[(i+step+1)%len(ring)])
	}
	return next
}

var errSilent = errors.New("no answer")

func (r *round) callTunnel(ctx context.Context, from plan.Node, end netip.Addr) error {
	return twice(ctx, func(ctx context.Context) error {
		conn, err := r.Fleet.Host(from.ID).DialContext(ctx, "tcp", net.JoinHostPort(end.String(), "10250"))
		switch {
		case err == nil:
			conn.Close()
		case ctx.Err() != nil:
			return errSilent
		case !strings.Contains(err.Error(), "Connection refused"): // sshd gives the cause only in words.
			return err
		}
		return nil
	})
}

// cutLinks gives, for each node, those that were silent to it. It leaves out one that answered nobody, whose firewall may drop such calls.
func cutLinks(answered map[link]bool) map[string][]string {
	answers := map[string]bool{}
	for l, passed := range answered {
		answers[l.to] = answers[l.to] || passed
	}
	cuts := map[string][]string{}
	for l, passed := range answered {
		if !passed && answers[l.to] {
			cuts[l.from] = append(cuts[l.from], l.to)
			slices.Sort(cuts[l.from])
		}
	}
	return cuts
}
