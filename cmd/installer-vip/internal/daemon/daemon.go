// Package daemon joins the probes, the list of masters and the kernel into installer-vip's commands.
package daemon

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/installer/installer/cmd/installer-vip/internal/health"
	"github.com/installer/installer/cmd/installer-vip/internal/store"
	"github.com/installer/installer/cmd/installer-vip/internal/table"
	"github.com/installer/installer/internal/vip"
)

// checkInterval is how often the kernel and the list on disk are compared with what they should be.
const checkInterval = time.Second

// Router is the kernel's side of the VIP.
type Router interface {
	Apply(want table.Table) (mode string, repaired bool, err error)
	Read() (mode string, have table.Table, err error)
}

// daemon's fields belong to the goroutine in Run, except those that say otherwise.
type daemon struct {
	cfg    vip.Config
	router Router
	log    *slog.Logger

	workers sync.WaitGroup
	tracker health.Tracker
	probers map[netip.Addr]context.CancelFunc
	probes  chan probe
	watch   watch
	server  server

	onDisk  []netip.Addr // the list as last read or written
	unsaved bool         // the cluster's list has yet to reach the disk

	wanted   table.Table
	routing  bool // the kernel holds wanted
	status   vip.Status
	written  vip.Status
	counts   counts
	problems map[string]string

	latest atomic.Pointer[snapshot] // also read by HTTP handlers
}

// Run keeps the VIP routed until ctx ends. Nothing stops it but that: whatever
// fails is logged and tried again. The rules stay when it returns.
func Run(ctx context.Context, cfg vip.Config, router Router, log *slog.Logger) error {
	d := &daemon{
		cfg: cfg, router: router, log: log,
		probers: map[netip.Addr]context.CancelFunc{}, probes: make(chan probe),
		problems: map[string]string{},
		status:   vip.Status{Mode: "none"},
	}
	defer d.workers.Wait()
	defer d.server.close()
	log.Info("starting", "version", vip.Version, "vip", cfg.VIP, "mode", cfg.Mode)

	d.readDisk(ctx)
	if _, have, err := router.Read(); err == nil {
		if d.onDisk == nil {
			// With the file lost, the kernel still knows masters to ask for the list.
			d.setMasters(ctx, slices.SortedFunc(maps.Keys(have), netip.Addr.Compare), "the kernel's table")
		}
		d.tracker.Inherit(have.Routed())
	}

	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for due := true; ; {
		d.route(due)
		d.steerWatch(ctx)
		d.publish()
		if due {
			d.save()
			d.report("cannot serve health and metrics", d.serve())
		}

		due = false
		select {
		case <-ctx.Done():
			log.Info("stopping; the rules stay")
			return nil
		case <-ticker.C:
			due = true
			d.readDisk(ctx)
		case p := <-d.probes:
			d.observe(p)
		case value := <-d.watch.values:
			due = true
			d.learn(ctx, value)
		case err := <-d.watch.ended:
			d.watchEnded(err)
		}
	}
}

// route programs the kernel when the wanted table has changed, or a check is due.
func (d *daemon) route(due bool) {
	want := d.tracker.Table(time.Now())
	same := maps.Equal(want, d.wanted)
	if len(want) == 0 || same && !due {
		return
	}
	mode, repaired, err := d.router.Apply(want)
	d.report("cannot program the kernel", err)
	switch {
	case err != nil:
		d.counts.kernelErrors++
	case !same || !d.routing:
		d.log.Info("routing", "mode", mode, "to", want.Routed(), "draining", len(want)-len(want.Routed()))
	}
	// A repair may come with a new table, or after a call that the flush made fail.
	if repaired {
		d.counts.repairs++
		d.log.Warn("repaired the kernel's table or route, which something else had changed")
	}
	d.wanted, d.routing, d.status.Mode = want, err == nil, mode
}

// readDisk adopts a list that someone else wrote, and reports whether there was one.
func (d *daemon) readDisk(ctx context.Context) bool {
	list, err := store.LoadMasters(d.cfg)
	d.report("ignoring the list of masters on disk; installer apply rewrites it", err)
	if err != nil || slices.Equal(list, d.onDisk) {
		return false
	}
	d.onDisk, d.unsaved = list, false
	d.setMasters(ctx, list, "disk")
	// The cluster has the last word, so ask it afresh.
	d.watch.stop()
	return true
}

func (d *daemon) learn(ctx context.Context, value []byte) {
	// The value may come from masters that the installer has just replaced on disk.
	if d.readDisk(ctx) {
		return
	}
	d.report(cannotFollow, nil)
	list, err := store.ParseMasters(value, d.cfg.VIP)
	d.report("ignoring the cluster's list of masters; installer apply rewrites it", err)
	if err == nil {
		d.setMasters(ctx, list, "cluster")
		d.counts.learned, d.unsaved = time.Now(), true
	}
}

func (d *daemon) setMasters(ctx context.Context, list []netip.Addr, source string) {
	if slices.Equal(list, d.tracker.Masters()) {
		return
	}
	d.log.Info("masters", "addresses", list, "from", source)
	d.tracker.SetMasters(list)
	d.steerProbers(ctx, list)
}

func (d *daemon) save() {
	if !d.unsaved {
		return
	}
	list := d.tracker.Masters()
	err := store.SaveMasters(d.cfg, list)
	d.report("cannot save the list of masters", err)
	if err == nil {
		d.onDisk = list
	}
	d.unsaved = err != nil && !errors.Is(err, store.ErrNewer)
}

func (d *daemon) publish() {
	d.status = vip.Status{Format: vip.Format, Version: vip.Version, Mode: d.status.Mode, Backends: []vip.Backend{}}
	for _, a := range d.tracker.Masters() {
		d.status.Backends = append(d.status.Backends, vip.Backend{
			Address: a, State: string(d.tracker.State(a)), Routed: d.routing && d.wanted[a] == table.Routed,
		})
	}
	d.latest.Store(&snapshot{at: time.Now(), status: d.status, counts: d.counts})
	if reflect.DeepEqual(d.status, d.written) {
		return
	}
	err := store.SaveStatus(d.cfg, d.status)
	d.report("cannot save the status", err)
	if err == nil {
		d.written = d.status
	}
}

// report logs a problem when it starts, changes or ends, not at every try.
func (d *daemon) report(problem string, err error) {
	previous, known := d.problems[problem]
	switch {
	case err == nil && known:
		delete(d.problems, problem)
		d.log.Info("resolved", "problem", problem)
	case err != nil && err.Error() != previous:
		d.problems[problem] = err.Error()
		d.log.Warn(problem, "error", err)
	}
}
