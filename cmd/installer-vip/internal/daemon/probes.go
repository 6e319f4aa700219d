package daemon

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/installer/installer/cmd/installer-vip/internal/health"
	"github.com/installer/installer/cmd/installer-vip/internal/master"
)

// probesPerConnection makes sure that a master still accepts connections and still has a good certificate.
const probesPerConnection = 30

type probe struct {
	master netip.Addr
	result health.Result
	reason error
}

// steerProbers keeps one goroutine for each master, so a silent one delays no other.
func (d *daemon) steerProbers(ctx context.Context, list []netip.Addr) {
	for a, stop := range d.probers {
		if !slices.Contains(list, a) {
			stop()
			delete(d.probers, a)
		}
	}
	for _, a := range list {
		if d.probers[a] == nil {
			ctx, stop := context.WithCancel(ctx)
			d.probers[a] = stop
			d.workers.Go(func() { keepProbing(ctx, master.NewClient(d.cfg, a), a, d.probes) })
		}
	}
}

func keepProbing(ctx context.Context, client *master.Client, a netip.Addr, out chan<- probe) {
	defer client.Disconnect()
	previous := health.OK
	for n := 1; ; n++ {
		start := time.Now()
		result, reason := client.Probe(ctx)
		if ctx.Err() != nil {
			return
		}
		select {
		case out <- probe{a, result, reason}:
		case <-ctx.Done():
			return
		}
		if n%probesPerConnection == 0 {
			client.Disconnect()
		}
		select {
		case <-time.After(time.Until(start.Add(health.Pause(previous, result)))):
		case <-ctx.Done():
			return
		}
		previous = result
	}
}

func (d *daemon) observe(p probe) {
	before := d.tracker.State(p.master)
	d.tracker.Observe(p.master, p.result, time.Now())
	d.counts.probes[p.result]++
	switch after := d.tracker.State(p.master); after {
	case before:
	case health.Ready:
		d.log.Info("master is ready", "master", p.master)
	default:
		d.log.Warn("master is "+string(after), "master", p.master, "reason", p.reason)
	}
}
